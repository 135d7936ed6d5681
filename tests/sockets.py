"""Talking to a server's websockets without our own client."""

import json
import time

from websockets.sync.client import connect

PATIENCE_S = 60


def opened(server, path="/v1/stream", **options):
    return connect(server.socket_url + path, proxy=None, open_timeout=PATIENCE_S, **options)


def ask(connection, *messages):
    """Send the messages, dicts as JSON, and give the next answer."""
    for message in messages:
        connection.send(json.dumps(message) if isinstance(message, dict) else message)
    return json.loads(connection.recv(PATIENCE_S))


def first_where(connection, is_wanted):
    """The next text message that is wanted."""
    end_s = time.monotonic() + PATIENCE_S
    while time.monotonic() < end_s:
        message = connection.recv(PATIENCE_S)
        if isinstance(message, str) and is_wanted(json.loads(message)):
            return json.loads(message)
    raise AssertionError("the message never came")
