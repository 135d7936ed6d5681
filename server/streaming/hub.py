"""Named streams: one producer's results, passed to any number of listeners. Used on the event loop only."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from firstpose.server.errors import BusyError
from firstpose.server.wire import LostReason, StreamResult, lost_after

from .session import STALLED_AFTER_S, Session

Item = TypeVar("Item")


class Slot(Generic[Item]):
    """A queue of one, for one taker, in which the newest item wins."""

    def __init__(self) -> None:
        self.item: Item | None = None
        self._loop = asyncio.get_running_loop()
        self._filled: asyncio.Future[None] | None = None  # an Event costs a frame several microseconds more

    def put(self, item: Item) -> None:
        self.item = item
        if self._filled is not None and not self._filled.done():
            self._filled.set_result(None)

    async def take(self) -> Item:
        while self.item is None:
            self._filled = self._loop.create_future()
            await self._filled
        item = self.item
        self.item = None
        return item


class Listener:
    """A face that is new to this listener is "acquired", even if it joined late or was too slow for that frame."""

    def __init__(self, acquisitions_only: bool) -> None:
        self._acquisitions_only = acquisitions_only
        self._slot = Slot[StreamResult]()
        self._known_ids: set[int] = set()

    def offer(self, result: StreamResult) -> None:
        self._known_ids &= {face["id"] for face in result["faces"] if face["state"] == "tracking"}
        self._slot.put(result)

    async def next_result(self) -> StreamResult:
        while True:
            result = await self._slot.take()
            ids = {face["id"] for face in result["faces"]}
            new_ids = ids - self._known_ids
            self._known_ids = ids
            if new_ids:
                result = result.copy()
                result["state"] = "acquired"
                result["faces"] = [
                    {**face, "state": "acquired"} if face["id"] in new_ids else face for face in result["faces"]
                ]
            if new_ids or not self._acquisitions_only:
                return result


class Producer:
    """The owner of a name. When its results stop, for whatever reason, it tells the listeners once."""

    def __init__(self, session: Session, deliver: Callable[[StreamResult], None]) -> None:
        self.session = session
        self.last: StreamResult | None = None
        self._deliver = deliver
        self._loop = asyncio.get_running_loop()
        self._published_s = 0.0
        self._watchdog: asyncio.TimerHandle | None = None

    def publish(self, result: StreamResult) -> None:
        self.last = result
        self._published_s = self._loop.time()
        if self._watchdog is None:  # one timer a second costs less than one a frame
            self._watchdog = self._loop.call_later(STALLED_AFTER_S, self._check)
        self._deliver(result)

    def announce_lost(self, reason: LostReason) -> None:
        if self._watchdog is not None:
            self._watchdog.cancel()
        self._watchdog = None
        if self.last is not None:
            self.last = lost_after(self.last, reason)
            self._deliver(self.last)

    def _check(self) -> None:
        left_s = self._published_s + STALLED_AFTER_S - self._loop.time()
        if left_s > 0:
            self._watchdog = self._loop.call_later(left_s, self._check)
        else:
            self.announce_lost("stalled")


class Hub:
    def __init__(self) -> None:
        self.producers: dict[str, Producer] = {}
        self._listeners: dict[str, set[Listener]] = {}

    def knows(self, name: str) -> bool:
        return name in self.producers or name in self._listeners

    @contextmanager
    def producing(
        self, name: str, session: Session, on_lost: Callable[[StreamResult], None] | None = None
    ) -> Iterator[Producer]:
        """Own a name. `on_lost` also gets what listeners hear when the results stop."""
        if name in self.producers:
            raise BusyError("this stream name already has a producer", "name_taken")

        def deliver(result: StreamResult) -> None:
            for listener in self._listeners.get(name, ()):
                listener.offer(result)
            if on_lost is not None and "reason" in result:
                on_lost(result)

        self.producers[name] = Producer(session, deliver)
        try:
            yield self.producers[name]
        finally:
            self.producers.pop(name).announce_lost("closed")

    @contextmanager
    def listening(self, name: str, acquisitions_only: bool) -> Iterator[Listener]:
        listener = Listener(acquisitions_only)
        producer = self.producers.get(name)
        if producer is not None and producer.last is not None and "reason" in producer.last:
            listener.offer(producer.last)
        self._listeners.setdefault(name, set()).add(listener)
        try:
            yield listener
        finally:
            self._listeners[name].remove(listener)
            if not self._listeners[name]:
                del self._listeners[name]
