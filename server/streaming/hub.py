"""Named streams: one producer's results, passed to any number of listeners. Used on the event loop only."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from firstpose.media.exports.results import FrameResult
from firstpose.server.uploads import BusyError

Item = TypeVar("Item")


class Slot(Generic[Item]):
    """A queue of one, in which the newest item wins."""

    def __init__(self) -> None:
        self.item: Item | None = None
        self._filled = asyncio.Event()

    def put(self, item: Item) -> None:
        self.item = item
        self._filled.set()

    async def take(self) -> Item:
        while self.item is None:
            self._filled.clear()
            await self._filled.wait()
        item, self.item = self.item, None
        return item


class Listener:
    """A face that is new to this listener is "acquired", even if it joined late or was too slow for that frame."""

    def __init__(self, acquisitions_only: bool) -> None:
        self._acquisitions_only, self._slot = acquisitions_only, Slot[FrameResult]()
        self._known_ids: set[int] = set()

    def offer(self, result: FrameResult) -> None:
        self._known_ids &= {face["id"] for face in result["faces"] if face["state"] == "tracking"}
        self._slot.put(result)

    async def next_result(self) -> FrameResult:
        while True:
            result = await self._slot.take()
            known, self._known_ids = self._known_ids, {face["id"] for face in result["faces"]}
            if self._known_ids != known:
                result = result.copy()
                result["state"] = "acquired"
                result["faces"] = [f if f["id"] in known else {**f, "state": "acquired"} for f in result["faces"]]
            if result["state"] == "acquired" or not self._acquisitions_only:
                return result


class Hub:
    def __init__(self) -> None:
        self._listeners: dict[str, set[Listener]] = {}
        self._produced: set[str] = set()

    @contextmanager
    def producing(self, name: str) -> Iterator[Callable[[FrameResult], None]]:
        """Own a name, and get the function that publishes on it. Listeners hear "lost" when the block ends."""
        if name in self._produced:
            raise BusyError("this stream name already has a producer")
        last: FrameResult | None = None

        def publish(result: FrameResult) -> None:
            nonlocal last
            last = result
            for listener in self._listeners.get(name, ()):
                listener.offer(result)

        self._produced.add(name)
        try:
            yield publish
        finally:
            self._produced.remove(name)
            if last is not None and last["faces"]:
                publish({**last, "faces": [], "state": "lost"})

    @contextmanager
    def listening(self, name: str, acquisitions_only: bool) -> Iterator[Listener]:
        listener = Listener(acquisitions_only)
        self._listeners.setdefault(name, set()).add(listener)
        try:
            yield listener
        finally:
            self._listeners[name].remove(listener)
            if not self._listeners[name]:
                del self._listeners[name]
