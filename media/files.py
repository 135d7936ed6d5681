"""Writing users' files without ever losing one."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


def check_writable(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise FileExistsError(errno.EEXIST, "the file exists; --force (overwrite=True) replaces it", str(path))
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "no such folder", str(path.parent))


@contextmanager
def replacing(path: Path, overwrite: bool) -> Iterator[Path]:
    """A temporary path that becomes `path` once the block has succeeded."""
    check_writable(path, overwrite)
    path = path.resolve()
    if path.exists() and not path.is_file():  # a pipe or device, which must not be replaced
        yield path
        return
    temporary = path.with_name(f".{uuid4().hex}{path.suffix}")
    try:
        yield temporary
        check_writable(path, overwrite)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_file(path: str | os.PathLike[str], data: bytes, overwrite: bool) -> None:
    with replacing(Path(path), overwrite) as temporary:
        temporary.write_bytes(data)
