"""The command's second process for the first compile."""

import subprocess

import numba
import pytest

from firstpose.cli import compiling


@pytest.fixture
def started(monkeypatch):
    processes, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: processes.append(popen(*a, **k)) or processes[-1])
    monkeypatch.setattr(compiling, "n_cores", lambda: 2)
    return processes


def compile_something():
    assert numba.njit(lambda x: x + 1)(1) == 2


def test_a_command_that_compiles_nothing_starts_nothing(started, estimator, frame):
    with compiling.assisted_compiling():
        assert estimator.estimate(frame)
    assert started == []


def test_one_process_is_started_and_does_not_outlive_the_command(started):
    with compiling.assisted_compiling():
        compile_something()
        compile_something()
    assert [process.returncode is not None for process in started] == [True]


def test_it_succeeds_and_imports_nothing_from_the_working_folder(started, estimator, tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit(3)", encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    with compiling.assisted_compiling():
        compile_something()
        assert started[0].wait(120) == 0


def test_one_core_gets_no_second_process(started, monkeypatch):
    monkeypatch.setattr(compiling, "n_cores", lambda: 1)
    with compiling.assisted_compiling():
        compile_something()
    assert started == []
