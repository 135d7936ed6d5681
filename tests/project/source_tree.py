"""The package's source files, which sit in top-level folders and not in one named firstpose."""

import tomllib

from documents import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PACKAGE_FOLDERS = PYPROJECT["tool"]["setuptools"]["package-dir"]


def source_modules():
    """Each module's name, with its file."""
    modules = {}
    for package, folder in PACKAGE_FOLDERS.items():
        for path in sorted((ROOT / folder).rglob("*.py")):
            parts = path.relative_to(ROOT / folder).with_suffix("").parts
            modules[".".join([package, *parts]).removesuffix(".__init__")] = path
    return modules
