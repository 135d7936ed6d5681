"""The quick check: lint, types, the imports' arrows, and the engine's tests. It needs no torch.

python scripts/check.py            # all of it
python scripts/check.py types js   # or some steps
"""

import argparse
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

from gathering import PYPROJECT, ROOT, gather, with_source_paths

GATHERED = ROOT / ".checks" / "source"
MYPY = ["mypy", "--config-file", PYPROJECT, "--package", "firstpose"]
QUICK_TESTS = ["tests/engine", "tests/accuracy", "tests/project/test_layout.py", "tests/project/test_docstrings.py"]

# Each step's folder and command. The slowest come first, so that the two workers end together.
STEPS = {
    "tests": (ROOT, ["pytest", "--quiet", *QUICK_TESTS]),
    "types": (GATHERED, MYPY),
    "windows-types": (GATHERED, [*MYPY, "--platform", "win32", "--cache-dir", ".mypy_cache_win32"]),
    "imports": (GATHERED, ["lint-imports", PYPROJECT, "--no-cache"]),
    "js": (ROOT, ["npx", "--yes", "@biomejs/biome@2.6.9", "lint", "--error-on-warnings"]),
    "lint": (ROOT, ["ruff", "check", "."]),
    "format": (ROOT, ["ruff", "format", "--check", "."]),
}


def passes(step: str) -> bool:
    folder, (name, *arguments) = STEPS[step]
    # Beside this Python first, so that its environment need not be activated.
    program = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if program is None:
        print(f"FAILED: {step}: {name} is not installed; see docs/contributing.md", flush=True)
        return False
    run = subprocess.run(
        [program, *arguments],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if run.returncode == 0:
        print(f"ok: {step}", flush=True)
        return True
    output = with_source_paths(run.stdout) if folder == GATHERED else run.stdout
    print(f"{output}\nFAILED: {step}", flush=True)
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=", ".join(STEPS))
    steps = parser.parse_args().steps or list(STEPS)
    unknown = [step for step in steps if step not in STEPS]
    if unknown:
        parser.error(f"there is no step {unknown[0]}; the steps are {', '.join(STEPS)}")
    gather(GATHERED)
    with ThreadPoolExecutor(2) as workers:
        outcomes = list(workers.map(passes, steps))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
