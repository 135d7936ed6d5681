"""Each rule for whom a stream follows, with whole frames, with windows, and with overviews beside those."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from staging import Actor, Player, noisy, staged

from firstpose import InputError, StreamOptions
from firstpose._search import fitting
from firstpose._search.judge import Verdict

USER = Actor("user", 250, 240, 700)
PORTRAIT = Actor("visitor", 560, 90, 1400)
NEIGHBOUR = Actor("visitor", 520, 250, 620)


@pytest.fixture(params=["frames", "windows", "overviews"])
def player(estimator, request):
    return Player(estimator.stream(smooth=False), request.param != "frames", request.param == "overviews")


@pytest.mark.parametrize("bystander", [PORTRAIT, NEIGHBOUR])
def test_it_waits_for_a_hidden_person_and_takes_them_back_at_once(player, bystander):
    assert player.act(5, USER) == [("user", 0)] * 5
    assert player.act(75, bystander) == [None] * 75
    assert player.act(3, USER, bystander) == [("user", 0)] * 3


def test_after_three_seconds_someone_else_is_taken_under_a_new_id(player):
    player.act(5, USER)
    seen = player.act(100, NEIGHBOUR)
    assert seen[:85] == [None] * 85 and seen[95:] == [("visitor", 1)] * 5


@pytest.mark.parametrize("n_absent", [3, 120])
def test_a_person_keeps_their_id_elsewhere_and_after_a_long_absence(player, n_absent):
    player.act(5, USER)
    assert player.act(n_absent) == [None] * n_absent
    assert player.act(2, Actor("user", 480, 200, 850)) == [("user", 0)] * 2


def test_a_jump_costs_at_most_one_frame(player):
    player.act(2, USER)
    assert player.act(3, USER._replace(x=500))[1:] == [("user", 0)] * 2


def test_a_much_nearer_face_takes_over_after_a_third_of_a_second(player):
    assert player.act(6, PORTRAIT) == [("visitor", 0)] * 6
    seen = player.act(18, PORTRAIT, USER)
    assert seen[:9] == [("visitor", 0)] * 9 and seen[15:] == [("user", 1)] * 3


@pytest.mark.parametrize("n_quiet_frames", [30, 31, 32, 33])
def test_overviews_of_a_quiet_room_do_not_delay_a_nearer_face(estimator, n_quiet_frames):
    player, far = Player(estimator.stream(), True, True), PORTRAIT._replace(distance_mm=1250)
    player.act(n_quiet_frames - 20, far)
    player.n_whole = 0
    player.act(20, far)
    assert player.n_whole == 0
    assert player.act(16, far, USER)[-1] == ("user", 1)


def test_overviews_keep_a_noisy_room_from_being_sent_but_for_a_slow_sweep(estimator):
    player = Player(estimator.stream(), True, True)
    faces = [player.show(noisy(staged(USER), number, sigma=4)) for number in range(240)]
    assert {face.face_id for face in faces} == {0}
    assert 3 <= player.n_whole <= 5


def test_no_later_overview_cancels_a_look_that_is_owed(estimator):
    player = Player(estimator.stream(), True)
    for number in range(50):
        actors = (PORTRAIT, USER) if number >= 30 else (PORTRAIT,)
        [seen] = player.act(1, *actors)
        player.stream.glance(cv2.resize(staged(*actors), (80, 60), interpolation=cv2.INTER_AREA))
    assert seen == ("user", 1)


def test_an_overview_that_is_too_coarse_puts_off_nothing(estimator):
    player = Player(estimator.stream(), True)
    for _ in range(20):
        player.act(1, PORTRAIT)
        player.stream.glance(np.zeros((3, 4), np.uint8))
    assert player.n_whole >= 5


def test_the_user_comes_back_from_a_break_under_their_old_id(player):
    player.act(5, PORTRAIT, USER)
    assert player.act(100, PORTRAIT)[-1] == ("visitor", 1)
    assert player.act(8, PORTRAIT, USER)[5:] == [("user", 0)] * 3


def test_a_neighbour_never_takes_over(player):
    player.act(3, USER)
    assert player.act(80, USER, NEIGHBOUR) == [("user", 0)] * 80


@pytest.mark.parametrize("distance_mm", [560, 380])
def test_someone_passing_in_front_never_takes_over(player, distance_mm):
    player.act(5, USER)
    seen = [player.act(1, USER, Actor("visitor", x, 215, distance_mm))[0] for x in range(700, -100, -16)]
    assert set(seen) <= {("user", 0), None} and seen[-1] == ("user", 0)


def test_a_different_person_in_the_same_place_gets_a_new_id(player):
    player.act(5, USER)
    seen = player.act(15, USER._replace(who="visitor"))
    assert seen[0] is None and set(seen) == {None, ("visitor", 1)}
    assert player.act(3, USER)[-1] == ("user", 0)


def test_a_pinned_face_is_not_displaced_until_it_is_let_go(player):
    assert player.act(2, PORTRAIT, USER)[-1] == ("user", 0)
    player.stream.follow((PORTRAIT.x, PORTRAIT.y + 10))
    assert player.act(30, PORTRAIT, USER) == [("visitor", 1)] * 30
    assert (player.stream.is_pinned, player.stream.pinned_id) == (True, 1)
    assert player.act(100, USER, PORTRAIT._replace(who="other")) == [None] * 100
    assert player.act(2, PORTRAIT, USER) == [("visitor", 1)] * 2
    player.stream.follow(None)
    assert player.act(16, PORTRAIT, USER)[-1] == ("user", 0)


def test_pinning_the_followed_face_does_not_interrupt_it(player):
    player.act(2, USER)
    player.stream.follow((USER.x, USER.y))
    assert (player.act(1, USER), player.stream.state) == ([("user", 0)], "tracking")


def test_a_pin_on_nobody_waits_for_a_face_there(player):
    player.stream.follow((USER.x, USER.y))
    assert player.act(3, NEIGHBOUR) == [None] * 3
    assert player.act(2, NEIGHBOUR, USER) == [("user", 0)] * 2


def test_a_region_and_a_greatest_distance_choose_the_face(estimator):
    assert Player(estimator.stream(region_px=(400, 0, 640, 200))).act(20, PORTRAIT, USER) == [("visitor", 0)] * 20
    near_only = Player(estimator.stream(max_distance_mm=1000))
    assert near_only.act(3, PORTRAIT) == [None] * 3
    assert near_only.act(2, PORTRAIT, USER) == [("user", 0)] * 2


def test_options_change_without_losing_the_person(estimator):
    player = Player(estimator.stream())
    player.act(2, USER)
    player.stream.options = replace(player.stream.options, min_confidence=1.0)
    assert player.act(3, USER) == [None] * 3
    player.stream.options = StreamOptions(smooth=3, min_confidence=0.5)
    assert player.act(1, USER) == [("user", 0)]


def test_several_people_keep_their_ids(estimator):
    stream = estimator.stream(max_faces=3)
    casts = [(USER,), *[(USER, NEIGHBOUR)] * 5, (NEIGHBOUR,), (USER, NEIGHBOUR)]
    seen = [stream.update_all(staged(*cast), number / 30) for number, cast in enumerate(casts)]
    xs = [{face.face_id: round(face.eyes_px[:, 0].mean(), -1) for face in faces} for faces in seen]
    assert (xs[0], xs[5], xs[6], xs[7]) == ({0: 250}, {0: 250, 1: 520}, {1: 520}, {0: 250, 1: 520})
    assert stream.states == {0: "acquired", 1: "tracking"}
    stream.follow((NEIGHBOUR.x, NEIGHBOUR.y))
    stream.options = StreamOptions(max_faces=1)
    assert [face.face_id for face in stream.update_all(staged(USER, NEIGHBOUR), 1.0)] == [1]


def test_a_doubtful_face_never_hides_a_sure_one(estimator, monkeypatch):
    judge_fit = fitting.judge_fit

    def doubting_the_right_half(judge, outputs, head, *more):
        verdict = judge_fit(judge, outputs, head, *more)
        return verdict and Verdict(verdict.error_mm, 0.3 if head[3, 0] > 0 else 0.99)

    monkeypatch.setattr(fitting, "judge_fit", doubting_the_right_half)
    image = staged(USER, NEIGHBOUR)
    assert [face.confidence for face in estimator.estimate_all(image)] == [0.99, 0.3]
    assert estimator.estimate(image).confidence == 0.99
    player = Player(estimator.stream())
    assert player.act(5, NEIGHBOUR) == [("visitor", 0)] * 5
    assert player.act(6, USER, NEIGHBOUR)[-1] == ("user", 1)


@pytest.mark.parametrize(
    "options",
    [
        {"smooth": -1},
        {"smooth": np.nan},
        {"smooth": "yes"},
        {"max_faces": 0},
        {"max_faces": 1.5},
        {"region_px": (0.1, 0.1, 0.9, 0.9)},
        {"region_px": (300, 200, 100, 100)},
        {"region_px": (1, 2, 3)},
        {"max_distance_mm": 1.5},
        {"min_confidence": 80},
    ],
)
def test_a_bad_option_is_named(estimator, options):
    with pytest.raises(InputError, match=next(iter(options))):
        estimator.stream(**options)
