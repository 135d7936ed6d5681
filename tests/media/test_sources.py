import threading
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import cv2
import pytest
from support import write_video

from firstpose.media import sources


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_live_source_drops_stale_frames_and_reconnects(monkeypatch, frame):
    connections, is_drained = [], threading.Event()

    class Unpluggable:
        """Gives five frames a connection."""

        def __init__(self, *_):
            connections.append(self)
            self.n_left = 5

        def read(self):
            self.n_left -= 1
            if self.n_left < 0:
                is_drained.set()
            time.sleep(0.001)
            return self.n_left >= 0, frame

        def isOpened(self):
            return True

        def get(self, _):
            return 30

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", Unpluggable)
    frames = sources.open_source("0").frames
    numbers = [next(frames).number]
    is_drained.wait(20)
    numbers += [later.number for later in islice(frames, 2)]
    frames.close()
    assert numbers[1] >= 4 and numbers[2] >= 5 and len(connections) > 1


def test_a_network_camera_that_hangs_up_is_reconnected(jpeg):
    connections = []

    class NetworkCamera(BaseHTTPRequestHandler):
        def do_GET(self):
            connections.append(self)
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=b")
            self.end_headers()
            with suppress(ConnectionError):
                for _ in range(10):
                    self.wfile.write(
                        b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
                    )

    with serving(NetworkCamera) as url, closing(sources.open_source(url).frames) as frames:
        later = next(frame for frame in frames if frame.number >= 10)
    assert later.image.shape == (480, 640, 3)
    assert len(connections) > 1


def test_the_url_of_a_file_plays_once_and_whole(tmp_path, frame):
    write_video(tmp_path / "a.avi", [frame] * 5)
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        assert [frame.number for frame in islice(sources.open_source(f"{url}/a.avi").frames, 9)] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "cause"), [("gone.mp4", "does not exist"), ("notes.mp4", "not a video"), (".", "no images")]
)
def test_an_unusable_source_names_the_cause(tmp_path, name, cause):
    (tmp_path / "notes.mp4").write_text("hello")
    with pytest.raises(ValueError, match=cause):
        sources.open_source(str(tmp_path / name))
