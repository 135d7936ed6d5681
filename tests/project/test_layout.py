"""The repository's shape, and the architecture page that draws it."""

import ast
import re
import sys
import tomllib

import pytest
from documents import ROOT
from source_tree import PACKAGE_FOLDERS, PYPROJECT, source_modules

MOST_MODULES = 12
MODULE_SUFFIXES = {".py", ".js"}
CODE_FOLDERS = [*PACKAGE_FOLDERS.values(), "benchmarks", "examples", "scripts", "tests"]


def modules_by_folder(top_folders):
    """The names of the modules in each folder that has any, by its path from the root."""
    modules = {}
    for top in top_folders:
        for path in sorted((ROOT / top).rglob("*")):
            if path.suffix in MODULE_SUFFIXES and "node_modules" not in path.parts:
                modules.setdefault(path.parent.relative_to(ROOT).as_posix(), []).append(path.name)
    return modules


def folders_in_the_diagram():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    [diagram] = re.findall(r"## Folders\n.*?```text\n(.*?)```", page, re.DOTALL)
    folders = set()
    ancestors = []
    for indent, name in re.findall(r"(?m)^( *)(\S+)/ ", diagram):
        ancestors[len(indent) // 2 :] = [name]
        folders.add("/".join(ancestors))
    return folders


def imported_packages(path):
    """The top-level names of a file's absolute imports, and for firstpose's own, the second level too."""
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {".".join(name.split(".")[: 2 if name.startswith("firstpose") else 1]) for name in names}


def test_no_folder_holds_too_many_modules():
    counts = {folder: len(set(names) - {"__init__.py"}) for folder, names in modules_by_folder(CODE_FOLDERS).items()}
    assert counts["engine"] > 0
    assert {folder: count for folder, count in counts.items() if count > MOST_MODULES} == {}


def test_the_architecture_page_draws_the_folder_tree():
    beside_the_package = {"benchmarks", "deploy", "docs", "examples", "scripts", "tests"}
    assert all((ROOT / name).is_dir() for name in beside_the_package)
    assert folders_in_the_diagram() == set(modules_by_folder(PACKAGE_FOLDERS.values())) | beside_the_package


def test_the_engine_needs_only_numpy_numba_and_opencv():
    allowed = {"numpy", "numba", "llvmlite", "cv2", *sys.stdlib_module_names}
    engine = [path for path in source_modules().values() if ROOT / "engine" in path.parents]
    imported = set().union(*(imported_packages(path) for path in engine if path.parent.name != "_pyinstaller"))
    assert "numba" in imported
    assert {name for name in imported if not name.startswith("firstpose")} <= allowed
    assert imported & set(PACKAGE_FOLDERS) <= {"firstpose", "firstpose.models"}


@pytest.mark.parametrize("folder", PACKAGE_FOLDERS.values())
def test_the_docker_build_sees_each_package(folder):
    assert f"!{folder}" in (ROOT / ".dockerignore").read_text(encoding="utf-8").split()


def test_the_documented_uv_override_is_for_this_version():
    [block] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/installing.md").read_text(encoding="utf-8"), re.DOTALL)
    [override] = tomllib.loads(block)["tool"]["uv"]["dependency-metadata"]
    assert override["version"] == PYPROJECT["project"]["version"], "update docs/installing.md"
    assert set(override["requires-dist"]) <= set(PYPROJECT["project"]["dependencies"])
