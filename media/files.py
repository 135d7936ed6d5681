"""Writing users' files without ever losing one."""

import errno
import itertools
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MAX_STEM_BYTES = 200  # most file systems allow 255 in a name


class Draft:
    """A file on its way to `target`, such as poses.partial.csv for poses.csv.

    Its name is visible and keeps the suffix, so what a killed run leaves behind can be found and opened.
    """

    def __init__(self, target: Path, overwrite: bool) -> None:
        check_writable(target, overwrite)
        self.target = target.resolve() if target.is_symlink() and not is_device(target) else target
        self._overwrite = overwrite
        self.path = target if is_device(target) else _new_file_beside(self.target)

    def commit(self) -> None:
        """Put the draft in its target's place, with the permissions of the file that was there."""
        if self.path == self.target:
            return
        with self.path.open("rb+") as file:
            os.fsync(file.fileno())  # some file systems report a full disk only now
        check_writable(self.target, self._overwrite)
        if self.target.exists():
            _copy_ownership(self.target, self.path)
            shutil.copymode(self.target, self.path)
        self.path.replace(self.target)
        self.path = self.target

    def discard(self) -> None:
        if self.path != self.target:
            self.path.unlink(missing_ok=True)


def is_device(path: Path) -> bool:
    """Whether it is a pipe or a device, which is written to and never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def check_writable(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "this is a folder", str(path))
    if path.exists() and not overwrite:
        raise FileExistsError(errno.EEXIST, "the file exists; --force (overwrite=True) replaces it", str(path))
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "no such folder", str(path.parent))


@contextmanager
def replacing(path: Path, overwrite: bool) -> Iterator[Path]:
    """A temporary path that becomes `path` once the block has succeeded."""
    draft = Draft(path, overwrite)
    try:
        yield draft.path
        draft.commit()
    finally:
        draft.discard()


def write_file(path: str | os.PathLike[str], data: bytes, overwrite: bool) -> None:
    with replacing(Path(path), overwrite) as temporary:
        temporary.write_bytes(data)


def draft_names(target: Path) -> Iterator[Path]:
    """The names that drafts of a file take, in order."""
    stem = target.stem
    while len(os.fsencode(stem)) > _MAX_STEM_BYTES:
        stem = stem[:-1]
    yield target.with_name(f"{stem}.partial{target.suffix}")
    for number in itertools.count(2):
        yield target.with_name(f"{stem}.partial-{number}{target.suffix}")


def _new_file_beside(target: Path) -> Path:
    # The draft of a private file is private from its first byte.
    mode = stat.S_IMODE(target.stat().st_mode) | stat.S_IRUSR | stat.S_IWUSR if target.exists() else 0o666
    names = draft_names(target)
    while True:
        path = next(names)
        with suppress(FileExistsError):
            path.touch(mode, exist_ok=False)
            return path


def _copy_ownership(source: Path, destination: Path) -> None:
    if hasattr(os, "chown"):
        status = source.stat()
        with suppress(PermissionError):  # anyone may keep a group of their own, and only root an owner
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)


def describe(error: Exception) -> str:
    """The cause alone. An OSError's own text also has a number and the path."""
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    return (error.strerror if isinstance(error, OSError) else None) or str(error)
