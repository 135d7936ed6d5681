"""Which videos a study has, and what each one's results are called."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted

from firstpose import InputError

NAME = "{name}"  # in an output's path, it stands for each video's name
SUMMARY_NAME = "summary.csv"
_VIDEO_SUFFIXES = {".3gp", ".avi", ".flv", ".h264", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg"}
_VIDEO_SUFFIXES |= {".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"}


class Video(NamedTuple):
    name: str  # its path from the folder that all the videos share, without the suffix
    path: Path
    outputs: list[Path]


def videos_in(folder: Path) -> list[Path]:
    """Also in its subfolders. Hidden files, and the drafts of drawn videos, do not count."""
    found = []
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".") and ".partial" not in name]
    return natsorted(path for path in found if path.suffix.lower() in _VIDEO_SUFFIXES)


def planned(sources: Sequence[Path], patterns: Sequence[Path]) -> list[Video]:
    """Each of the `patterns` holds `NAME`. A source is a video, a folder of videos, or a folder of frames."""
    result_folders = [folder_of(pattern).resolve() for pattern in patterns]
    paths: dict[Path, Path] = {}  # as they were given, by their absolute form
    roots = []
    for source in sources:
        if not source.exists():
            raise InputError(f"{source} does not exist")
        found = videos_in(source) if source.is_dir() else []
        roots.append(_absolute(source) if found else _absolute(source).parent)
        inner_results = [folder for folder in result_folders if source.resolve() in folder.parents]
        for path in found or [source]:
            if not any(folder in path.resolve().parents for folder in inner_results):
                paths.setdefault(_absolute(path), path)
    if len({root.anchor for root in roots}) > 1:
        raise InputError("the videos are on different drives; track each drive's into a folder of its own")
    root = Path(os.path.commonpath(roots))

    def video_at(path: Path, keeps_suffix: bool) -> Video:
        relative = path.relative_to(root)
        name = (relative if keeps_suffix or path.is_dir() else relative.with_suffix("")).as_posix()
        return Video(name, paths[path], [Path(str(pattern).replace(NAME, name)) for pattern in patterns])

    # Drawn videos of an earlier run may lie beside their sources. Namesakes, such as a.mp4 and a.mov, keep suffixes.
    short = {path: video_at(path, keeps_suffix=False) for path in paths}
    drawn = set()
    for path in paths:
        outputs = short[path].outputs + video_at(path, keeps_suffix=True).outputs
        drawn |= {_absolute(output) for output in outputs} - {path}
    n_uses = Counter([Path(SUMMARY_NAME).stem, *(video.name.casefold() for video in short.values())])
    videos = [video_at(path, n_uses[short[path].name.casefold()] > 1) for path in paths if path not in drawn]
    for video in videos:
        for output in video.outputs:
            if output.exists() and output.samefile(video.path):
                raise InputError(f"{output} is the source itself")
    if not videos:
        raise InputError("there is no video to track outside the folder of the results")
    return videos


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))  # not resolved: a link's own name is the one that its user knows


def folder_of(pattern: Path) -> Path:
    """The one that holds all the files that a pattern names."""
    return Path(*takewhile(lambda part: NAME not in part, pattern.parts))
