"""Keeping the results of long steps, so that an interrupted training run resumes."""

import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from firstpose.media.files import write_file

Result = TypeVar("Result")


class Checkpoints:
    """A checkpoint's name depends on every setting up to it, so a changed recipe never resumes from a stale one.

    Checkpoints are pickles, and so are for the run's own folder alone. Without a folder, none is kept.
    """

    def __init__(self, folder: Path | None = None, identity: bytes = b"") -> None:
        self._folder = folder
        self._history = hashlib.sha256(identity)

    def step(self, name: str, settings: object, make: Callable[[], Result]) -> Result:
        if self._folder is None:
            return make()
        self._history.update(repr(settings).encode())
        path = self._folder / f"{name}-{self._history.hexdigest()[:10]}.pickle"
        if not path.exists():
            write_file(path, pickle.dumps(make()), overwrite=False)
        return pickle.loads(path.read_bytes())
