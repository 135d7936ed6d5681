"""The code that the docs show."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent


def commands_in(page, program):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    lines = [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]
    commands = [words[1:] for words in lines if words[:1] == [program]]
    assert commands
    return commands
