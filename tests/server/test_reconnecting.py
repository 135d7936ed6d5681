"""The Python clients and the listener example, while their server restarts."""

import asyncio
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing, closing
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import numpy as np
import pytest
from support import running_server, scene
from websockets.exceptions import ConnectionClosed, ConnectionClosedError, InvalidStatus
from websockets.frames import Close
from websockets.http11 import Response

from firstpose.server.client import AsyncClient, Client, ServerError
from firstpose.server.client.reaching import Retries

LISTENER = Path(__file__).parents[2] / "examples/listener.py"


def wait_for_listeners(server, count):
    while f"\nfirstpose_listeners {count}.0" not in httpx2.get(f"{server.url}/metrics", trust_env=False).text:
        time.sleep(0.05)


def reasons_until_a_face_returns(url):
    reasons = []
    with closing(Client(url).listen("desk")) as results:
        for result in results:
            reasons.append(result.get("reason"))
            if "disconnected" in reasons and result["faces"]:
                return reasons


async def async_round(url, image, has_heard):
    """Recentre and hear a face, wait for the server to go, and hear a face again."""
    async with (
        AsyncClient(url) as client,
        client.stream(name="async") as stream,
        aclosing(client.listen("async")) as results,
    ):

        async def next_face():
            async for result in results:
                if result["faces"]:
                    return result

        async def hear_a_face():
            heard = asyncio.ensure_future(next_face())
            while not heard.done():
                await stream.update(image)
                await asyncio.sleep(0.1)
            return heard.result()

        await stream.recentre()
        await hear_a_face()
        has_heard.set()
        while (await anext(results)).get("reason") != "disconnected":
            pass
        return await hear_a_face()


def test_everyone_goes_on_after_a_restart(estimator):
    pair = scene((130, 240, 1.1), (450, 240, 1.5))
    has_heard = threading.Event()
    with ThreadPoolExecutor(2) as pool, ExitStack() as stack:
        with running_server() as first:
            command = [sys.executable, LISTENER, first.url, "later"]
            example = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(example.kill)
            reasons = pool.submit(reasons_until_a_face_returns, first.url)
            async_result = pool.submit(asyncio.run, async_round(first.url, pair, has_heard))
            wait_for_listeners(first, 3)
            impatient = stack.enter_context(Client(first.url, reconnect_s=0.3).stream())
            stream = stack.enter_context(Client(first.url).stream(name="desk"))
            stream.follow((130, 250))
            stream.recentre()
            assert stream.update(pair)["recentre"] == "done"
            assert has_heard.wait(60)

        with pytest.raises(ConnectionClosed):
            impatient.update(pair)
        with running_server(port=urlsplit(first.url).port) as second, Client(second.url).stream(name="later") as later:
            [face] = stream.update(pair)["faces"]
            assert face["eyes_px"][0][0] < 200
            assert np.linalg.norm(face["recentred"]["translation_mm"]) < 15
            end_s = time.monotonic() + 60
            while not (reasons.done() and async_result.done() and example.poll() is not None):
                assert time.monotonic() < end_s
                stream.update(pair)
                later.update(pair)
                time.sleep(0.1)
        assert reasons.result().count("disconnected") == 1
        assert "recentred" in async_result.result()["faces"][0]
        assert (example.returncode, example.stdout.read()[:9]) == (0, "face 0 at")


def test_only_what_may_pass_is_retried():
    def closed(code):
        return ConnectionClosedError(Close(code, ""), None)

    taken = ServerError("taken", "name_taken")
    for error in taken, closed(1009), closed(1008):
        with pytest.raises(type(error)):
            Retries(60).wait_after(error)
    retries = Retries(60)
    outage = [closed(1012), ConnectionRefusedError(), InvalidStatus(Response(502, "", {})), taken, taken, taken]
    assert [retries.wait_after(error) for error in outage] == [0.25, 0.5, 1, 2, 4, 4]
    with pytest.raises(ServerError, match="token"):
        retries.wait_after(InvalidStatus(Response(403, "", {})))
