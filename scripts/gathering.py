"""The source folders copied into one package, as an install has them, for the tools that read code unrun."""

import os
import shutil
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYPROJECT = ROOT / "pyproject.toml"
PACKAGE_FOLDERS = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["tool"]["setuptools"]["package-dir"]


def gather(destination: Path) -> None:
    """Make `destination/firstpose` afresh."""
    shutil.rmtree(destination / "firstpose", ignore_errors=True)
    for package, folder in PACKAGE_FOLDERS.items():
        ignored = shutil.ignore_patterns("__pycache__", "*.npz")
        shutil.copytree(ROOT / folder, destination.joinpath(*package.split(".")), ignore=ignored)


def with_source_paths(message: str) -> str:
    """A tool's message about the copy, naming the files that one should edit."""
    for package in sorted(PACKAGE_FOLDERS, key=len, reverse=True):
        message = message.replace(package.replace(".", os.sep) + os.sep, PACKAGE_FOLDERS[package] + os.sep)
    return message
