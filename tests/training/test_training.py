import csv
import io
from dataclasses import replace
from zipfile import ZipFile

import cv2
import numpy as np
import pytest
from geometry import random_head
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE_EYES_PX, room

from firstpose import Camera, PoseEstimator
from firstpose._cascade.context import FACE_HEAD, read_context
from firstpose._geometry.rotations import angle_between_deg, rotation_from_angles, rvec_from_rotation
from firstpose._geometry.view import PIVOT_MM, take_step, view_of
from firstpose._locating.layers import ACTIVATION_SCALE, pack_network, unpack_network
from firstpose._locating.network import run_network
from firstpose._model.file import load_model, shipped_model
from firstpose.training.cascade.regression import CONSTANT, N_INPUTS, LeafRegression
from firstpose.training.cascade.samples import Samples, nudged_head, step_between
from firstpose.training.data.public_sets import load_datasets
from firstpose.training.synthesis import tuning, wear
from firstpose.training.synthesis.covers import Covering
from firstpose.training.synthesis.lighting import lamp_lit
from firstpose.training.synthesis.painting import Placed, paint_face
from firstpose.training.synthesis.turning import rasterise


def write_zip(path, files):
    with ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, str) else cv2.imencode(".png", content)[1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory, sample):
    """A training folder whose every face is the sample, labelled by the shipped model."""
    folder, model, pose = tmp_path_factory.mktemp("train"), shipped_model(), PoseEstimator(fov_deg=10).estimate(sample)
    crop, hand = sample[30:210, 135:315], np.full((100, 100, 4), 150, np.uint8)
    write_zip(folder / "faces.zip", {"a.png": crop})
    write_zip(folder / "rooms.zip", {"hall.png": room((480, 360))})
    write_zip(folder / "hands.zip", {f"{number}.png": hand for number in range(16)})
    photos = {f"{kind}/{number}.png": room((340, 260)) for kind in ("scene", "animal") for number in range(16)}
    boxes = "file,left,top,right,bottom,sure\nscene/people.png,182,75,268,180,1\n"
    write_zip(folder / "photos.zip", photos | {"scene/people.png": sample[:260, :340], "boxes.csv": boxes})
    label = [*rvec_from_rotation(pose.rotation_to_line_of_sight), *SAMPLE_EYES_PX.mean(0) - (135, 30)]
    px_per_mm = pose.camera.fx / pose.translation_mm[2]
    with (folder / "faces.csv").open("w", newline="") as table:
        table.write("archive,file,split,rx,ry,rz,eye_x,eye_y,px_per_mm,has_shape,age,gender,race\n")
        csv.writer(table).writerows(
            ["faces.zip", "a.png", s, *label, px_per_mm, 1, "", "", ""] for s in ("train", "val")
        )
    avatars = "file,split,kind,rx,ry,rz,eye_x,eye_y,px_per_mm\nback.png,train,back\na.png,train,face,"
    avatars += ",".join(map(str, [*label, px_per_mm]))
    write_zip(folder / "avatars.zip", {"a.png": crop, "back.png": room((192, 192)), "labels.csv": avatars})
    mesh_mm = model.body.mesh_mm
    mirror = np.linalg.norm(mesh_mm[:, None] * (-1, 1, 1) - mesh_mm, axis=2).argmin(1)
    shapes = {"modes": model.shape.modes_mm[:2], "coefficients": np.ones((2, 2)), "mirror": mirror}
    np.savez(folder / "shapes.npz", mean=mesh_mm, triangles=model.body.triangles, **shapes)
    return folder


@pytest.fixture(scope="module")
def real_datasets(data):
    return load_datasets(data / "train")


@given(st.integers(0, 2**32))
def test_step_between_undoes_take_step(seed):
    rng = np.random.default_rng(seed)
    truth = random_head(rng)
    head = nudged_head(rng, truth, 10.0)
    take_step(head, view_of(head), step_between(head, truth))
    np.testing.assert_allclose(head, truth, atol=1e-5)


def test_conjugate_gradients_reach_the_direct_ridge_solution():
    rng, n_samples, penalty = np.random.default_rng(0), 900, np.array([[3e4, -1e4], [-1e4, 3e4]])
    features, leaves = rng.integers(-40, 40, (3, n_samples, 72), np.int8), rng.integers(0, 2, (3, n_samples), np.int16)
    targets, sample_weights = rng.uniform(0.2, 1, (2, n_samples, 8)).astype(np.float32)
    regression = LeafRegression(features, leaves, penalty, sample_weights[:, 0])
    regression.improve(weights := np.zeros(regression.shape, np.float32), targets, sample_weights, 50)

    inputs = np.pad(features.astype(float), ((0, 0), (0, 0), (0, 1)), constant_values=CONSTANT)
    design = np.einsum("psl,psi->spli", np.eye(2)[leaves], inputs).reshape(n_samples, -1)
    weighted, ridge = design.T * sample_weights[:, 5], np.kron(np.eye(3), np.kron(penalty, np.eye(N_INPUTS)))
    expected = np.linalg.solve(weighted @ design + ridge, weighted @ targets[:, 5])
    np.testing.assert_allclose(weights[..., 5].ravel(), expected, atol=1e-6)


def test_the_rasteriser_interpolates_the_nearest_triangle():
    corners = np.array([[0.0, 0], [9, 0], [0, 9]])
    points = np.column_stack([np.vstack([corners, corners / 3]), [5, 5, 5, 1, 1, 1]])
    canvas, (ys, xs) = np.full((10, 10, 1), -1, np.float32), np.indices((10, 10))
    rasterise(points, np.array([[3, 4, 5], [0, 1, 2]]), np.array([[0.0], [9], [18], [50], [50], [50]]), canvas)
    np.testing.assert_allclose(
        canvas[..., 0], np.select([xs + ys <= 3, xs + ys <= 9], [50, xs + 2 * ys], -1), atol=1e-5
    )


@pytest.mark.parametrize("angles_deg", [(25, 0, 0), (0, 25, 0), (-15, -20, 0)])
def test_a_synthetic_turn_looks_like_its_label(folder, angles_deg):
    data, _ = load_datasets(folder)
    canvas, turn = np.full((200, 200), 128, np.float32), rotation_from_angles(*angles_deg)
    placed = paint_face(np.random.default_rng(0), data, data.faces[0], canvas, np.full(2, 99.5), 0.7, 20, turn)
    assert angle_between_deg(PoseEstimator(fov_deg=5).estimate(canvas.astype(np.uint8)).rotation, placed.rotation) < 6


def test_a_near_camera_gives_the_pose_that_a_far_one_does(folder):
    """The same turned head, painted with the perspective of 450 mm and with none."""
    data, _ = load_datasets(folder)

    def seen(model, yaw_deg, distance_mm):
        canvas, focal_px = np.full((200, 200), 128, np.float32), 0.7 * distance_mm
        turn, rng = rotation_from_angles(yaw_deg, 0, 0), np.random.default_rng(0)
        paint_face(rng, data, data.faces[0], canvas, np.full(2, 99.5), 0.7, 0, turn, 1 / distance_mm)
        pose = PoseEstimator(Camera(200, 200, focal_px, focal_px, 99.5, 99.5), model=model).estimate(
            canvas.astype(np.uint8)
        )
        return abs(pose.yaw_deg), (pose.translation_mm + pose.rotation @ PIVOT_MM)[2] / distance_mm

    model, yaws_deg = shipped_model(), (-45, -40, -35, -30, 30, 35, 40, 45)
    blind = replace(model, body=model.body._replace(perspective=0 * model.body.perspective))
    corrected, uncorrected = (
        np.abs(np.mean([np.subtract(seen(own, yaw, 450), seen(own, yaw, 20_000)) for yaw in yaws_deg], 0))
        for own in (model, blind)
    )
    assert (corrected < uncorrected - (1.0, 0.015)).all()


def test_a_lamp_brightens_the_side_that_faces_it_and_the_nose_casts_a_shadow(folder):
    mesh, placed = load_datasets(folder)[0].mesh, Placed(np.eye(3), np.full(2, 144.0), 1.2)
    lit = lamp_lit(np.ones((288, 288)), mesh, mesh.mean_mm, placed, np.array([1.0, 0, -0.5]), 0.1, 1.0)

    def at(vertex):
        x, y = np.rint(placed.pixels(mesh.mean_mm[[vertex]])[0]).astype(int)
        return lit[y, x]

    near_cheek, beside_nose, forehead = 280, 203, 151
    assert at(near_cheek) > at(forehead) > 0.4
    assert at(beside_nose) < 0.25


@pytest.mark.parametrize(
    "kind",
    [
        Covering.book,
        Covering.patch,
        Covering.hand,
        Covering.neighbour,
        wear.mask,
        wear.sunglasses,
        wear.hat,
        wear.hair,
        wear.headset,
        wear.hood,
    ],
)
def test_a_cover_marks_what_it_hides(folder, kind):
    data, canvas = load_datasets(folder)[0], np.full((144, 144), 99.5, np.float32)
    covering = Covering(np.random.default_rng(0), data, canvas, Placed(np.eye(3), np.full(2, 72.0), 0.45))
    kind(covering)
    is_hidden, is_changed = covering.hidden > 0, canvas != 99.5
    assert 0.01 < is_hidden.mean() < 0.9
    assert is_changed[is_hidden].mean() > 0.95
    assert is_changed[~is_hidden].mean() < 0.3  # straps, shadows and soft edges hide nothing


def test_a_boxed_face_is_learned_as_a_face_and_never_as_background(folder):
    estimator, sets = PoseEstimator(), load_datasets(folder)
    [unposed] = [face for data in sets for face in data.faces if not face.is_posed]
    found_px = estimator.estimate(unposed.image).project([PIVOT_MM])[0]
    assert found_px == pytest.approx(unposed.pivot_px, abs=12)
    assert not any(estimator.estimate(picture) for data in sets for picture in data.rooms)


def test_landmarks_follow_real_faces(real_datasets):
    _, held_out = real_datasets
    rng, estimator, errors = np.random.default_rng(0), PoseEstimator(tuning.CAMERA), []
    for face in [face for face in held_out.faces if face.shape is not None][:100]:
        image, _, placed, _ = tuning.face_frame(rng, held_out, face, condition="plain")
        if pose := estimator.estimate(image):
            misses_px = pose.landmarks - placed.pixels(held_out.mesh.points_mm(face.shape))
            errors.append(np.linalg.norm(misses_px[[33, 133, 362, 263, 1, 61, 291, 13, 14]], axis=1) / placed.px_per_mm)
    assert np.median(np.mean(errors, 1)) < 0.04 * 63


def test_tuning_frames_match_their_labels(folder):
    rng, (_, data), estimator = np.random.default_rng(0), load_datasets(folder), PoseEstimator(tuning.CAMERA)
    for _ in range(5):
        image, truth, *_ = tuning.face_frame(rng, data, condition="plain")
        pose = estimator.estimate(image)
        assert angle_between_deg(pose.rotation, truth.rotation) < 4
        assert pose.translation_mm == pytest.approx(truth.translation_mm, rel=0.05, abs=5)


def test_the_tuning_set_holds_its_own_people_and_all_the_unlicensed_rooms(real_datasets):
    training, held_out = real_datasets
    assert sum(bool(face.groups) for face in held_out.faces) == 4745
    assert sum(face.is_rendered for face in held_out.faces) == 1032
    assert sum(picture.shape == (360, 480) for picture in held_out.rooms) == 772
    assert not any(picture.shape == (360, 480) for picture in training.rooms)


def test_an_exported_context_network_finds_what_is_hidden():
    pytest.importorskip("torch", reason="needs the train extra")
    from firstpose.training.cascade.context import learn_context

    rng, n_samples = np.random.default_rng(0), 2048
    hidden = (rng.random((n_samples, 8)) < 0.3).astype(np.float32)
    features = rng.integers(-30, 30, (n_samples, 9, 72), np.int8)
    features[:, :8, :9] += (60 * hidden[..., None]).astype(np.int8)
    views_rad, ones = rng.uniform(-1, 1, (n_samples, 2)), np.ones(n_samples)
    samples = Samples(features, views_rad, rng.normal(size=(n_samples, 6)), ones, views_rad[:, 1] > 0, hidden)
    context = learn_context("", rng, samples, n_epochs=80)
    unchanged = learn_context("", rng, samples, n_epochs=0, start=context)
    for again, first in zip(unchanged, context, strict=True):
        np.testing.assert_allclose(again, first, rtol=1e-4, atol=1e-5)
    read = [read_context(context, 0, features[i, :8].astype(np.int16), *views_rad[i]) for i in range(200)]
    assert np.abs([shares for _, _, shares in read] - hidden[:200]).mean() < 0.1
    assert np.mean([heads[FACE_HEAD] > 0 for _, heads, _ in read] == samples.is_face[:200]) > 0.9


def test_an_exported_network_computes_what_pytorch_did():
    torch = pytest.importorskip("torch", reason="needs the train extra")
    from firstpose.training.localiser.networks import learn_network

    images, seen = np.random.default_rng(0).integers(-300, 300, (8, 16, 16), np.int16), []

    def batch_loss(_, network):
        seen.append(network)
        return (
            (network(torch.from_numpy(images) / ACTIVATION_SCALE) - torch.arange(8)[:, None, None, None] / 4)
            .square()
            .mean()
        )

    layers = learn_network("", [(4, 2, 1, 16), (3, 2, 1, 16)], 150, (0,), batch_loss, zero_sum=True)
    expected = seen[0].eval()(torch.from_numpy(images) / ACTIVATION_SCALE)[7].detach().numpy()
    assert expected.mean() > 1
    np.testing.assert_allclose(
        run_network(pack_network(layers), images[7])[1:-1, 1:-1] / ACTIVATION_SCALE, expected, atol=0.04
    )


def test_adapting_a_network_starts_from_what_it_computed(monkeypatch):
    torch = pytest.importorskip("torch", reason="needs the train extra")
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)  # bfloat16 alone errs by 2%
    from firstpose.training.localiser.networks import learn_network

    layers = unpack_network(shipped_model().localiser.proposer)
    images, outputs = np.random.default_rng(0).integers(-300, 300, (64, 32, 32), np.int16), []

    def batch_loss(_, network):
        outputs.append(network(torch.from_numpy(images) / ACTIVATION_SCALE))
        return outputs[-1].sum()

    learn_network("", [(len(w), *rest, len(b)) for w, b, *rest in layers[:-1]], 1, (0,), batch_loss, layers, True)
    expected = run_network(pack_network(layers), images[0])[1:-1, 1:-1] / ACTIVATION_SCALE
    np.testing.assert_allclose(outputs[0][0].detach().numpy(), expected, rtol=0.01, atol=0.1)


def test_a_rebuild_that_is_interrupted_resumes_to_the_same_model(folder, tmp_path):
    pytest.importorskip("torch", reason="needs the train extra")
    from firstpose.training.pipeline import rebuild

    work, first, second = tmp_path / "work", tmp_path / "a.npz", tmp_path / "b.npz"
    rebuild(folder, work, first, seed=0, effort=0.001, overwrite=False)
    *kept, last = sorted(work.iterdir(), key=lambda path: path.stat().st_mtime_ns)
    last.unlink()
    stamps = [path.stat().st_mtime_ns for path in kept]
    rebuild(folder, work, second, seed=0, effort=0.001, overwrite=False)
    assert [path.stat().st_mtime_ns for path in kept] == stamps
    with np.load(first) as a, np.load(second) as b:
        assert all(np.array_equal(a[name], b[name]) for name in a)

    image, truth, *_ = tuning.face_frame(np.random.default_rng(0), load_datasets(folder)[1], condition="plain")
    pose = PoseEstimator(tuning.CAMERA, model=load_model(io.BytesIO(first.read_bytes()))).refine(image, truth)
    assert angle_between_deg(pose.rotation, truth.rotation) < 10
