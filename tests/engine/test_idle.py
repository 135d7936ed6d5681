"""A stream searches only what has changed, and still finds a face at once."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from staging import Actor, Player, noisy, staged

from firstpose._search import search
from firstpose._tracking.watch import cell_means, changed_cells

BANDS = 1 + 0.12 * np.sin(np.arange(1000) / 40)[:, None]
CAMERAS = {
    "noise": lambda image, number: noisy(image, number, 6),
    "dark": lambda image, number: noisy(image, number, 1.5, 0.25),
    "flicker": lambda image, number: noisy(image, number, 2, 1 + 0.15 * (-1) ** number),
    "bands": lambda image, number: (noisy(image, number) * BANDS[number * 9 :][:480]).clip(0, 255).astype(np.uint8),
    "moving": lambda image, number: np.roll(noisy(image, number), number % 5 * 3, 1),
}


@pytest.fixture
def scanned_px(monkeypatch):
    sizes, propose = [], search.propose

    def counting(network, level, *more):
        sizes.append(level.size)
        return propose(network, level, *more)

    monkeypatch.setattr(search, "propose", counting)
    return sizes


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("actor", [Actor("user", 560, 380, 1400), Actor("user", 200, 200, 450)])
def test_a_face_that_enters_is_found_within_two_frames(estimator, camera, actor):
    player = Player(estimator.stream())
    assert not any(player.show(CAMERAS[camera](staged(), number)) for number in range(8))
    assert [player.show(CAMERAS[camera](staged(actor), number)) for number in (8, 9)][-1] is not None


@pytest.mark.parametrize("camera", ["noise", "dark", "flicker", "bands"])
def test_a_still_room_is_hardly_scanned(estimator, scanned_px, camera):
    player = Player(estimator.stream())
    player.show(CAMERAS[camera](staged(), 0))
    whole_px = sum(scanned_px)
    for number in range(1, 41):
        player.show(CAMERAS[camera](staged(), number))
    assert 0 < sum(scanned_px) < 5 * whole_px


def test_a_large_face_is_found_when_only_a_strip_of_it_changes(estimator, monkeypatch):
    player, image = Player(estimator.stream()), staged(Actor("user", 320, 200, 300))
    before = image.copy()
    before[330:360, 300:340] = 0
    with monkeypatch.context() as blind:
        blind.setattr(search, "propose", lambda *_: np.empty((0, 5)))
        assert player.show(before) is None
    assert player.show(image) is not None


def test_the_sweep_finds_a_face_that_no_change_gave_away(estimator, monkeypatch):
    player, image = Player(estimator.stream()), staged(Actor("user", 320, 200, 700))
    with monkeypatch.context() as blind:
        blind.setattr(search, "propose", lambda *_: np.empty((0, 5)))
        assert player.show(image) is None
    assert [player.show(image) for _ in range(65)][-1] is not None


@given(st.integers(1, 50), st.integers(1, 50), st.sampled_from([1, 3, 4]), st.sampled_from([1, 2, 4]))
def test_cell_means(height, width, n_channels, spacing):
    frame = np.random.default_rng(0).integers(0, 256, (height, width, n_channels), np.uint8)[::-1]
    n_rows, n_columns = height // (3 * spacing), width // (3 * spacing)
    taps = frame[spacing // 2 :: spacing, spacing // 2 :: spacing, min(1, n_channels - 1)]
    expected = taps[: 3 * n_rows, : 3 * n_columns].reshape(n_rows, 3, n_columns, 3).mean((1, 3))
    np.testing.assert_allclose(cell_means(frame, spacing), expected, rtol=1e-5)


@given(st.integers(0, 38), st.integers(0, 28), st.floats(0.7, 1.3))
def test_changed_cells_bound_a_patch_whatever_the_gain_and_ignore_a_speck(left, top, gain):
    before = np.random.default_rng(0).uniform(80, 120, (30, 40)).astype(np.float32)
    cells = before * np.float32(gain)
    cells[(top + 15) % 30, 20] += 30
    assert changed_cells(cells, before)[2] == 0
    cells[top : top + 2, left : left + 2] += 30
    box = changed_cells(cells, before)
    assert box[:2] == (left, top) and left + 2 <= box[2] <= left + 3 and top + 2 <= box[3] <= top + 3
