"""Two real servers behind nginx, with the configuration in deploy/."""

import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from browser import browsing, needs_chromium
from sockets import ask, opened
from support import Server, running_server

from firstpose.server.client import Client

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
pytestmark = pytest.mark.skipif(not NGINX, reason="needs nginx")

# Eight named streams, each with a listener, through the JavaScript client. `heard` counts each listener's faces.
STREAMING = """async () => {
  const { Firstpose } = await import("/page/firstpose.js");
  const server = new Firstpose();
  const photo = await (await fetch("/page/sample.jpg")).blob();
  window.heard = Array(8).fill(0);
  window.closes = 0;
  for (const index of heard.keys()) {
    const stream = server.stream({ name: `desk-${index}` });
    stream.addEventListener("close", () => (closes += 1));
    server.listen(`desk-${index}`).addEventListener("result", ({ detail }) => (heard[index] += detail.faces.length));
    setInterval(() => stream.send(photo), 100);
  }
}"""


@contextmanager
def replicas(folder):
    with ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as spare:
        servers = [stack.enter_context(running_server("--token", "sesame")) for _ in range(2)]
        address, text = (
            f"127.0.0.1:{spare.getsockname()[1]}",
            (Path(__file__).parents[2] / "deploy/nginx.conf").read_text(),
        )
        spare.close()
        text = text.replace("/tmp/", f"{folder}/").replace("listen 8080", f"listen {address}")
        for index, server in enumerate(servers):
            text = text.replace(f"firstpose-{index}:8000", server.url.removeprefix("http://"))
        (folder / "nginx.conf").write_text(text)
        command = [NGINX, "-c", folder / "nginx.conf", "-e", "stderr", "-g", "daemon off;"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as nginx:
            try:
                while nginx.poll() is None:
                    with suppress(httpx2.ConnectError):
                        httpx2.get(f"http://{address}/healthz", trust_env=False).raise_for_status()
                        break
                    time.sleep(0.05)
                yield f"http://{address}", servers
            finally:
                nginx.terminate()
            assert "sesame" not in nginx.stderr.read()


def n_streams(server):
    metrics = httpx2.get(f"{server.url}/metrics?token=sesame", trust_env=False).text
    return float(metrics.partition("\nfirstpose_streams ")[2].split()[0])


@needs_chromium
def test_streams_and_their_listeners_meet_again_after_a_replica_is_killed(tmp_path, jpeg):
    with (
        replicas(tmp_path) as (url, servers),
        browsing(f"{url}/?token=sesame") as page,
        Client(url, "sesame") as client,
    ):
        page.evaluate(STREAMING)
        page.wait_for_function("() => heard.every((count) => count > 2)")
        doomed, survivor = sorted(servers, key=n_streams, reverse=True)
        n_doomed = n_streams(doomed)
        doomed.process.kill()
        page.wait_for_function(f"() => closes >= {n_doomed}")
        page.evaluate("() => heard.fill(0)")
        page.wait_for_function("() => heard.every((count) => count > 2)")
        assert n_streams(survivor) == 8
        for _ in range(4):  # larger than nginx's buffer, which it could not spool to the closed test folder
            assert len(client.pose(jpeg + bytes(2**20))["faces"]) == 1


def test_a_names_producer_and_listeners_meet_after_a_replica_returns(tmp_path, jpeg):
    names = [f"desk-{index}" for index in range(12)]  # one in 4,096 runs has none that hashes to the absent replica
    with replicas(tmp_path) as (url, (absent, _)), ExitStack() as stack:
        proxy = Server(url, None, url)

        def producer(name):
            return stack.enter_context(opened(proxy, f"/v1/stream?name={name}&token=sesame"))

        def listener(name):
            connection = stack.enter_context(opened(proxy, f"/v1/streams/{name}/poses?token=sesame"))
            assert "sends nothing" in ask(connection, "is it there?")["detail"]
            return connection

        absent.process.kill()
        absent.process.wait()
        early_producers = [producer(name) for name in names]
        early_listeners = [listener(f"other-{name}") for name in names]
        returned = stack.enter_context(running_server("--token", "sesame", port=urlsplit(absent.url).port))
        with Client(url, "sesame") as client:
            while n_streams(returned) == 0:  # until nginx tries it again
                client.pose(jpeg)
                stack.enter_context(opened(proxy, "/v1/stream?token=sesame"))
                time.sleep(0.5)

            late_listeners = [listener(name) for name in names]
            late_producers = [producer(f"other-{name}") for name in names]
            for sender, hearer in zip(early_producers + late_producers, late_listeners + early_listeners, strict=True):
                assert ask(sender, jpeg)["faces"] == ask(hearer)["faces"]
            for name, sender in zip(names, early_producers, strict=True):
                assert ask(producer(name))["code"] == "name_taken"
                ask(sender, jpeg)
                client.recentre(name)
            cookie = httpx2.get(f"{url}/?token=sesame", headers={"x-forwarded-proto": "https"}, trust_env=False)
            assert "; Secure" in cookie.headers["set-cookie"]
