"""A researcher's job: from a folder of videos to the tables that their scripts read."""

import json
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from documents import ROOT, commands_in
from support import room, scene
from videos import SMALL, damage, encode, rows_of, sliding, small_scene

from firstpose import Pose, PoseEstimator
from firstpose.media.exports.writers import TextStyle
from firstpose.media.reading.feed import Moment
from firstpose.media.recording import Recorder
from firstpose.media.smoothing import Observed, smoothed_without_lag
from firstpose.media.studies import Study
from firstpose.media.tracking import Tracker


@pytest.fixture
def sessions(tmp_path):
    for name in "p1/talk.mp4", "p2/talk.mp4", "p10/rest.mp4":
        (tmp_path / "sessions" / name).parent.mkdir(parents=True)
        encode(tmp_path / "sessions" / name, sliding(6) if "talk" in name else [room(SMALL)] * 4, g="2")
    return tmp_path / "sessions"


def statuses(path="results/summary.csv"):
    return {row["name"]: row["status"] for row in rows_of(path)}


def test_each_video_gets_the_result_that_it_would_alone_and_a_summary_row(run, sessions):
    run("track", "sessions", "-o", "results", "-j", 3)
    run("track", "sessions/p2/talk.mp4", "-o", "alone.csv")
    assert rows_of("results/p2/talk.csv") == rows_of("alone.csv")
    first, _, empty = summary = rows_of("results/summary.csv")
    assert [row["name"] for row in summary] == ["p1/talk", "p2/talk", "p10/rest"]
    assert (first["frames"], first["frames_with_face"], first["face_ids"]) == ("6", "6", "1")
    yaws_deg = [float(row["yaw_deg"]) for row in rows_of("alone.csv")]
    assert float(first["mean_yaw_deg"]) == pytest.approx(np.mean(yaws_deg), abs=1e-3)
    assert float(first["sd_yaw_deg"]) == pytest.approx(np.std(yaws_deg), abs=1e-3)
    assert (empty["status"], empty["frames_with_face"], empty["mean_yaw_deg"]) == ("done", "0", "")


def test_bad_videos_do_not_stop_the_others_and_are_tried_again(run, sessions):
    whole = (sessions / "p1/talk.mp4").read_bytes()
    damage(sessions / "p1/talk.mp4", 2)
    (sessions / "=junk.mp4").write_text("junk")
    for _ in range(2):
        said = run("track", "sessions", "-o", "results", status=1).stderr
    assert "not a video" in said and "damaged" in said and "2 done before" in said
    assert statuses() == {"./=junk": "failed", "p1/talk": "incomplete", "p2/talk": "done", "p10/rest": "done"}
    assert [path.name for path in Path("results/p1").iterdir()] == ["talk.partial.csv"]

    (sessions / "p1/talk.mp4").write_bytes(whole)
    (sessions / "=junk.mp4").unlink()
    run("track", "sessions", "-o", "results")
    assert [path.name for path in Path("results/p1").iterdir()] == ["talk.csv"]


def test_a_stopped_study_resumes_and_leaves_finished_results_alone(run, sessions):
    stop = threading.Event()
    recorder = Recorder(Tracker(PoseEstimator()), TextStyle(), stop=stop)
    study = Study([Path("sessions")], [Path("results/{name}.csv")], recorder, 30.0)
    for _ in study.run(1, lambda *_: None):
        stop.set()
    assert list(statuses().values()) == ["done", "pending", "pending"]
    Path("results/p1/talk.csv").write_text("my notes")
    assert "1 done before, 2 done" in run("track", "sessions", "-o", "results").stderr
    run("track", "sessions", "-o", "results", "-o", "results/{name}.jsonl")
    assert Path("results/p1/talk.csv").read_text() == "my notes"
    assert Path("results/p1/talk.jsonl").exists()


def test_results_of_other_options_or_other_people_are_never_mixed_in_or_replaced(run, sessions):
    run("track", "sessions", "-o", "results")
    before = Path("results/p1/talk.csv").read_text(), Path("results/summary.csv").read_text()
    assert "--force" in run("track", "sessions", "-o", "results", "--fov", 50, status=1).stderr
    assert (Path("results/p1/talk.csv").read_text(), Path("results/summary.csv").read_text()) == before
    run("track", "sessions", "-o", "results/{name}.jsonl", "--fov", 50)
    run("track", "sessions", "-o", "results", "--fov", 50, status=1)
    run("track", "sessions", "-o", "results", "--fov", 50, "--force")
    assert rows_of("results/p1/talk.csv")[0]["camera"] == "fov"

    Path("results/summary.csv").write_text("participant,age\n1,30\n")
    assert "not a summary" in run("track", "sessions", "-o", "results", status=1).stderr


def test_namesakes_stay_apart_and_drawn_videos_are_not_tracked_in_turn(run):
    for name in "a.mp4", "a.mkv", "summary.mp4":
        encode(name, sliding(2))
    for _ in range(2):
        run("track", ".", "-o", "{name}.drawn.mp4")
    assert list(statuses("summary.csv")) == ["a.mkv", "a.mp4", "summary.mp4"]
    assert "a folder for the results" in run("track", "a.mp4", "a.mkv", "-o", "a.csv", status=1).stderr
    assert "the source itself" in run("track", "a.mp4", "-o", "{name}.mp4", "--force", status=1).stderr


def test_a_csv_can_hold_all_that_the_json_does(run):
    options = "--boxes", "--landmarks", "--raw", "--covariance"
    run("track", encode("a.mp4", sliding(8)), "-o", "a.csv", "-o", "a.jsonl", *options)
    row = {name: float(cell) for name, cell in rows_of("a.csv")[4].items() if name not in ("camera", "state", "fault")}
    [face] = json.loads(Path("a.jsonl").read_text().splitlines()[4])["faces"]
    assert row["raw_yaw_deg"] == pytest.approx(face["raw"]["yaw_deg"], abs=1e-6) != row["yaw_deg"]
    assert row["sight_pitch_deg"] == pytest.approx(face["line_of_sight_angles_deg"][1], abs=1e-6)
    assert row["box_right_px"] == pytest.approx(face["box_px"][2])
    assert row["landmark_467_y_px"] == face["landmarks_px"][467][1]
    assert row["covariance_z_rx"] == pytest.approx(face["covariance"][2][3], rel=1e-5)


def test_openfaces_scripts_find_their_columns_and_origin(run):
    run("track", encode("a.mp4", sliding(2)), "-o", "a.csv", "--format", "openface")
    theirs = rows_of("a.csv")[0]
    [face] = json.loads(run("track", "a.mp4").stdout.splitlines()[0])["faces"]
    origin_mm = np.array([float(theirs[f" pose_T{axis}"]) for axis in "xyz"])
    assert (origin_mm - face["translation_mm"]) @ face["rotation"] == pytest.approx([0, 34, -9], abs=1e-3)


def test_the_plot_has_a_line_for_each_person(run):
    frames = [scene((160 + index, 240, 1.2), (480, 240, 1.2, index)) for index in range(4)]
    run("track", encode("a.mp4", frames), "-o", "a.png", "--max-faces", 2)
    panels = cv2.imread("a.png")[60:]
    for line_colour in (180, 119, 31), (14, 127, 255):  # matplotlib's first two
        assert (np.abs(panels - np.array(line_colour)).max(2) < 40).sum() > 2000


@pytest.mark.parametrize("jitter_s", [0, 0.008])
def test_small_nods_keep_their_size_and_time_while_noise_shrinks(estimator, frame, jitter_s):
    rng, face = np.random.default_rng(0), estimator.estimate(frame)
    times_s = np.arange(300) / 30 + rng.uniform(0, jitter_s, 300)
    phases = 2 * np.pi * 2 * times_s
    yaws_deg = rng.normal(0, 0.3, 300)

    def observed(number):
        rotation = Pose.from_angles(yaws_deg[number], 2 * np.sin(phases[number]), 0, (0, 0, 600)).rotation
        return Observed(Moment(number, times_s[number], None), face.camera, [replace(face, rotation=rotation)], {})

    smoothed = [entry.poses[0] for entry in smoothed_without_lag(map(observed, range(300)), 1, 30)]
    waves = np.column_stack([np.sin(phases), np.cos(phases)])
    in_phase_deg, late_deg = np.linalg.lstsq(waves, [pose.pitch_deg for pose in smoothed], rcond=None)[0]
    assert in_phase_deg > 0.95 * 2
    assert abs(late_deg / in_phase_deg) / (2 * np.pi * 2) < 0.001  # seconds
    assert np.std([pose.yaw_deg for pose in smoothed]) < 0.55 * np.std(yaws_deg)
    assert smoothed[7].raw.yaw_deg == pytest.approx(yaws_deg[7])


def test_a_file_is_smoothed_without_lag_and_never_across_a_loss(run):
    rolls_deg = [0, 2, 4, 6, 8, 10, 12, None, -12, -12]
    frames = [room(SMALL) if roll is None else small_scene(roll_deg=roll) for roll in rolls_deg]
    run("track", encode("a.mp4", frames), "-o", "a.csv", "--raw", "--smoothing", 4)
    rows = [row for row in rows_of("a.csv") if row["roll_deg"]]
    assert len(rows) == 9
    assert [float(row["roll_deg"]) for row in rows] == pytest.approx(
        [float(row["raw_roll_deg"]) for row in rows], abs=1
    )


@pytest.mark.parametrize(
    ("options", "side"),
    [
        ([], "left"),
        (["--follow", "480,260"], "right"),
        (["--region", "(320, 0, 640, 480)"], "right"),
        (["--max-distance-mm", 200], None),
        (["--min-confidence", 1], None),
    ],
)
def test_the_caller_chooses_whom_to_follow(run, options, side):
    run("track", encode("a.mp4", [scene((160, 240, 1.5), (480, 240, 1.1))] * 3), "-o", "a.csv", *options)
    x_mm = rows_of("a.csv")[-1]["x_mm"]
    assert (None if not x_mm else "left" if float(x_mm) < 0 else "right") == side


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--follow", "900,10"], "outside the 320x240"), (["--region", "1,2,3"], "LEFT,TOP"), (["--rotate", 45], "90")],
)
def test_a_choice_that_cannot_be_meant_is_named(run, options, cause):
    assert cause in run("track", encode("a.mp4", sliding(1)), "-o", "a.csv", *options, status=1).stderr
    assert not list(Path().glob("*.csv"))


def test_the_guides_commands_run(run, sessions, frame):
    shutil.copy(sessions / "p1/talk.mp4", "talk.mp4")
    Path("photos").mkdir()
    cv2.imwrite("photos/a.jpg", frame)
    for words in commands_in("docs/guides/studies.md", "firstpose"):
        run(*words)
    assert set(statuses().values()) == {"done"}


def test_the_dask_example_gives_the_commands_results_in_order(run, frame):
    pytest.importorskip("distributed", reason="needs dask[distributed]")
    cv2.imwrite("1.jpg", frame)
    Path("2.jpg").write_text("junk")
    cv2.imwrite("3.png", room())
    encode("4.mp4", sliding(3))
    files = "1.jpg", "2.jpg", "3.png", "4.mp4"
    command = [sys.executable, ROOT / "examples/dask_batch.py", *files, "--workers", "2", "--photos-per-task", "1"]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    lines = [json.loads(line) for line in finished.stdout.splitlines()]
    assert [Path(line.pop("file")).name for line in lines] == [*files, "4.mp4", "4.mp4"], finished.stderr
    assert lines[0] == json.loads(run("pose", "1.jpg", "--json").stdout)
    assert "not an image" in lines[1]["error"] and finished.returncode == 1
    assert lines[3:] == [json.loads(line) for line in run("track", "4.mp4").stdout.splitlines()]
