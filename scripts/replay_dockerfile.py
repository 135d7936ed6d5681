"""Run the Dockerfile's steps under a folder, without Docker, and then its server and health check.

python replay_dockerfile.py CONTEXT ROOT
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from string import Template

context, root = Path(sys.argv[1]).absolute(), Path(sys.argv[2])
text = (context / "Dockerfile").read_text().replace("\\\n", "")
text = re.sub(r"(?<=[ =])/(src|opt|var)\b", rf"{root}/\1", text)
environment, arguments, image, folder = dict(os.environ), {}, {}, root
user = {}

for word, rest in re.findall(r"(?m)^([A-Z]+) (.*)", text):
    if word == "WORKDIR":
        (folder := Path(rest)).mkdir(parents=True, exist_ok=True)
    elif word == "COPY" and rest == ". .":
        for name in re.findall(r"(?m)^!(.*)", (context / ".dockerignore").read_text()):
            (shutil.copytree if (context / name).is_dir() else shutil.copy)(context / name, folder / name)
    elif word == "COPY":  # from the build stage, which leaves the sources behind
        shutil.rmtree(folder)
        folder = root
    elif word in ("ARG", "ENV"):
        for name, value in (pair.split("=", 1) for pair in shlex.split(rest)):
            (environment if word == "ENV" else arguments)[name] = Template(value).substitute(environment | arguments)
    elif word == "USER" and os.geteuid() == 0:
        user = dict(zip(("user", "group"), map(int, rest.split(":")), strict=True))
        environment["HOME"] = "/nonexistent"
    elif word == "RUN":
        command = rest if os.geteuid() == 0 else re.sub(r" -[og] \d+", "", rest)
        subprocess.run(command, shell=True, check=True, cwd=folder, env=environment, **user)
    elif word in ("HEALTHCHECK", "ENTRYPOINT", "CMD"):
        image[word] = json.loads(rest[rest.index("[") :])

with socket.create_server(("127.0.0.1", 0)) as spare:
    environment |= {"FIRSTPOSE_HOST": "127.0.0.1", "FIRSTPOSE_PORT": str(spare.getsockname()[1])}
options = {"env": environment, "cwd": folder, **user}
with subprocess.Popen(image["ENTRYPOINT"] + image["CMD"], stderr=subprocess.PIPE, text=True, **options) as server:
    try:
        first_line = server.stderr.readline()
        assert "ready at" in first_line, f"the compile cache is not warm: {first_line}"
        subprocess.run(image["HEALTHCHECK"], check=True, **options)
    finally:
        server.terminate()
assert subprocess.run(image["HEALTHCHECK"], capture_output=True, **options).returncode, "the check cannot fail"
