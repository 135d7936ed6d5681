"""The syntaxes that camera files come in, each parsed to nested dicts, lists and scalars.

Every document that leaves here is small and shallow, aliases counted in full, so what reads it needs no limits.
"""

import io
import json
import math
import re
import unicodedata
import zlib
from collections.abc import Iterator
from typing import Any
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np
import yaml

from firstpose.errors import InputError

from .line_formats import add_once, is_colmap, is_ros_ini, parse_colmap, parse_ros_ini

MOST_BYTES = 64 * 2**20  # an .npz may hold remap tables beside the camera
_MOST_TEXT_BYTES = 4 * 2**20  # OpenCV's sample program saves every corner beside the camera
_MOST_VALUES = 200_000
_MAPPING_SIZE = 40  # in values: each mapping is searched for a camera
_MOST_DEPTH = 16
_MOST_XML_MARKS = 20_000  # tags and attributes
_MOST_ARRAYS = 256
_MOST_ARRAY_BYTES = 1024  # intrinsics are tiny; poses and tables are skipped unread
_YAML_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

_PICKLE = (
    "it is a Python pickle, which is never loaded because it could run any code. If you trust it, load it yourself "
    "and save its arrays with numpy.savez('camera.npz', mtx=matrix, dist=distortion)"
)
_PICKLED = object()  # stands for an array of Python objects
_OTHER_FILES = (
    (rb"\x80[\x02-\x05]|\([dl]p\d+\r?\n|\(?[}\]]q[\x00\x01]|\(*c(numpy|copy_reg)[\w.]*\r?\n", _PICKLE),
    (
        rb"MATLAB \d",
        "it is a MATLAB file. Convert the camera with MATLAB's cameraIntrinsicsToOpenCV, and save it as JSON with "
        "camera_matrix, distortion, width and height",
    ),
    (
        rb"\x93NUMPY",
        "it is one NumPy array. Save the matrix and the distortion together, with "
        "numpy.savez('camera.npz', mtx=matrix, dist=distortion)",
    ),
    (rb"\xff\xd8\xff|\x89PNG|%PDF", "it is a picture, not a camera file; calibrating from photos of a board makes one"),
    (rb"[^\0]\0{7}.{4}[\0-\x0b]\0{3}", "it looks like COLMAP's cameras.bin; export the model as text, for cameras.txt"),
    (rb"\{\\rtf", "it is rich text; save it as plain text"),
)


def parse_document(data: bytes) -> Any:
    """The content decides the syntax, whatever the file's name says."""
    for signature, message in _OTHER_FILES:
        if re.match(signature, data, re.DOTALL):
            raise InputError(message)
    is_archive = data.startswith(b"PK\3\4")
    most_bytes = MOST_BYTES if is_archive else _MOST_TEXT_BYTES
    if len(data) > most_bytes:
        raise InputError(f"it is over {most_bytes >> 20} MB, too large for a camera file")
    if is_archive:
        return _parse_npz(data)

    text = _plain_text(data)
    if not text.strip():
        raise InputError("it is empty")
    if re.search(r"[\0-\x08]", text):
        raise InputError("it is a binary file of an unknown kind, not a camera file")
    if text.count("\n") > _MOST_VALUES:
        raise _too_much()
    if text.lstrip().startswith("<"):
        return _parse_xml(text.lstrip())
    if is_ros_ini(text):
        return parse_ros_ini(text)
    if is_colmap(text):
        return parse_colmap(text)
    return _parse_yaml(text, has_tabs=b"\n\t" in data)  # JSON is YAML too


def _plain_text(data: bytes) -> str:
    """With the spaces, signs and quotes that web pages and word processors put in made ordinary."""
    text = data.decode(json.detect_encoding(data), "replace")
    # Character by character, because normalising a run of accents takes the square of its length.
    ordinary = {ord(character): unicodedata.normalize("NFKC", character)[0] for character in set(text)}
    ordinary |= {0x2212: "-", 0x201C: '"', 0x201D: '"', 0x200B: "", 0xFEFF: "", 0x1A: ""}
    text = re.sub(r"\r\n?", "\n", text.translate(ordinary)).expandtabs(4)
    return re.sub(r"(?m)^```.*", "", text)  # the fence round a pasted block


def _too_much() -> InputError:
    return InputError("it holds too much, or is nested too deeply, for a camera file")


def _damaged(line: int | None = None) -> InputError:
    return InputError(f"it is damaged{f' near line {line}' if line else ''}, or is not a camera file")


def _parse_yaml(text: str, has_tabs: bool) -> Any:
    # OpenCV 4's version line, and the comments in OpenCV's JSON, are not YAML.
    text = re.sub(r"(?m)^ *(%YAML|//).*", "", text)
    # Nor are JSON's escaped halves of an emoji, or control characters. They can only be in names and comments.
    events = yaml.parse(re.sub(r"\\u[dD][89a-fA-F]|[\x7f-\x9f]", "?", text), _YAML_LOADER)
    try:
        documents = [document for document in _YamlBuilder(events).documents() if document]
    except yaml.MarkedYAMLError as error:
        damaged = _damaged(error.problem_mark.line + 1 if error.problem_mark else None)
        if has_tabs and not text.lstrip().startswith("{"):
            raise InputError(f"{damaged}; indent it with spaces, not tabs") from error
        raise damaged from error
    except yaml.YAMLError as error:
        raise _damaged() from error
    return documents[0] if len(documents) == 1 else documents


class _YamlBuilder:
    """Builds from the parser's events, so that a limit stops the parser too. Scalars stay text; tags are ignored."""

    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._size = 0  # in values; a long text counts as several
        self._anchors: dict[str, tuple[Any, int]] = {}  # each with its size

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._value(event, 0)

    def _value(self, event: Any, depth: int) -> Any:
        size_before = self._size
        self._size += 1
        if depth > _MOST_DEPTH:
            raise _too_much()
        if "python/object" in (getattr(event, "tag", None) or ""):
            raise InputError("it holds pickled Python objects, which are never loaded; save arrays with .tolist()")

        value: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _damaged()
            value, size = self._anchors[event.anchor]
            self._size += size
        elif isinstance(event, yaml.ScalarEvent):
            value = event.value
            self._size += len(value) // 32
        elif isinstance(event, yaml.SequenceStartEvent):
            value = list(self._items(depth + 1))
        else:
            self._size += _MAPPING_SIZE
            value = self._mapping(list(self._items(depth + 1)))

        if self._size > _MOST_VALUES:
            raise _too_much()
        if event.anchor is not None:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _items(self, depth: int) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield self._value(event, depth)

    @staticmethod
    def _mapping(items: list[Any]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key, str):
                raise _damaged()
            add_once(mapping, key, value)
        merged = mapping.pop("<<", {})  # YAML's way to share fields between mappings
        return merged | mapping if isinstance(merged, dict) else mapping


def _parse_xml(text: str) -> Any:
    """OpenCV's FileStorage: an element holds named elements, a list of elements named _, or text."""
    if "<!ENTITY" in text or "<!ATTLIST" in text or text.count("<") + text.count("=") > _MOST_XML_MARKS:
        raise _too_much()
    open_elements: list[tuple[list[tuple[str, Any]], list[str]]] = [([], [])]  # each one's children and text

    def start(name: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > _MOST_DEPTH:
            raise _too_much()
        open_elements.append(([], []))

    def end(name: str) -> None:
        children, pieces = open_elements.pop()
        value: Any = {}
        if not children:
            value = "".join(pieces).strip().strip('"')
        elif children[0][0] == "_":
            value = [child for _, child in children]
        else:
            for key, child in children:
                add_once(value, key, child)
        open_elements[-1][0].append((name, value))

    parser = expat.ParserCreate("utf-8")
    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.CharacterDataHandler = lambda piece: open_elements[-1][1].append(piece)
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise _damaged(error.lineno) from error
    [(_, root)] = open_elements[0][0]
    return root


def _parse_npz(data: bytes) -> dict[str, Any]:
    if data.count(b"PK\1\2") > _MOST_ARRAYS:  # the mark of an entry in the archive's directory
        raise _too_much()
    fields = {}
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            for entry in archive.infolist():
                if entry.filename.endswith(".pkl"):
                    raise InputError(_PICKLE)
                # NumPy writes only these two methods; the others unpack without a bound.
                is_cheap = entry.file_size <= _MOST_ARRAY_BYTES and entry.compress_type in (ZIP_STORED, ZIP_DEFLATED)
                if is_cheap and entry.filename.endswith(".npy"):
                    with archive.open(entry) as file:
                        fields[entry.filename.removesuffix(".npy")] = _small_array(file.read(_MOST_ARRAY_BYTES))
    except InputError:
        raise
    except (BadZipFile, EOFError, RuntimeError, ValueError, OverflowError, zlib.error) as error:
        raise _damaged() from error
    arrays = {name: array for name, array in fields.items() if array is not None and array is not _PICKLED}
    if not arrays and _PICKLED in fields.values():
        raise InputError(_PICKLE)
    return arrays


def _small_array(data: bytes) -> Any:
    """None for anything but a few numbers or words. The header is judged first, as it may declare any shape."""
    file = io.BytesIO(data)
    try:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    except Exception:  # the header is Python source, and each stage of reading that has its own errors
        return None
    if dtype.hasobject:
        return _PICKLED
    n_bytes = max(dtype.itemsize, 1) * math.prod(max(abs(side), 1) for side in shape)
    if dtype.kind not in "biufU" or n_bytes > _MOST_ARRAY_BYTES or len(shape) > 3:
        return None
    return np.load(io.BytesIO(data)).tolist()
