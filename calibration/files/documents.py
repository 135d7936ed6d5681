"""The syntaxes that camera files come in, each parsed to nested dicts, lists and strings."""

import io
import json
import re
import unicodedata
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import numpy as np
import yaml

from firstpose.errors import InputError

_MOST_ARRAY_BYTES = 1024  # intrinsics are tiny; poses and remap tables saved beside them are not needed
_MOST_TEXT_BYTES = 4 * 2**20


def parse_document(data: bytes) -> Any:
    """The content decides the syntax, whatever the file's name says."""
    try:
        if data.startswith(b"PK"):
            return _parse_npz(data)
        if len(data) > _MOST_TEXT_BYTES:
            raise InputError(f"it is over {_MOST_TEXT_BYTES >> 20} MB, too large for a camera file")
        decoded = unicodedata.normalize("NFKC", data.decode(json.detect_encoding(data), "replace"))
        text = "\n".join(decoded.expandtabs(4).splitlines())
        if text.lstrip().startswith("<"):
            return _from_xml(ElementTree.fromstring(re.sub(r"<\?.*?\?>", "", text).strip()))
        if re.search(r"^ *\[ *image *\]", text, re.MULTILINE | re.IGNORECASE):
            return _parse_ini(text)
        # OpenCV 4's version line, and the comments in OpenCV's JSON, are not YAML.
        documents = [doc for doc in yaml.load_all(re.sub(r"(?m)^ *(%YAML|//).*", "", text), _Loader) if doc]
        return documents[0] if len(documents) == 1 else documents
    except (yaml.YAMLError, ElementTree.ParseError, BadZipFile, EOFError, NotImplementedError, zlib.error) as error:
        cause = " ".join(str(error).replace('"<unicode string>",', "").split())
        raise InputError(f"it is damaged, or not a camera file: {cause}") from error
    except RecursionError:
        raise InputError("it is nested too deeply for a camera file") from None


class _Loader(yaml.BaseLoader):
    """Leaves every scalar a string and ignores tags, such as OpenCV's."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        return _unique(
            (str(self.construct_scalar(key)), self.construct_object(value, True)) for key, value in node.value
        )


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise InputError(f"{key} is given twice; keep one")
        fields[key] = value
    return fields


def _from_xml(element: ElementTree.Element) -> Any:
    if not len(element):
        return (element.text or "").strip().strip('"')
    if element[0].tag == "_":
        return [_from_xml(child) for child in element]
    return _unique((child.tag, _from_xml(child)) for child in element)


def _parse_npz(data: bytes) -> dict[str, Any]:
    fields = {}
    with ZipFile(io.BytesIO(data)) as archive:
        for entry in archive.infolist():
            if entry.file_size <= _MOST_ARRAY_BYTES and entry.filename.endswith(".npy"):
                with suppress(ValueError, MemoryError), archive.open(entry) as file:  # pickled entries are never loaded
                    fields[entry.filename[:-4]] = np.lib.format.read_array(file).tolist()
    return fields


def _parse_ini(text: str) -> dict[str, Any]:
    """ROS's format: a label on one line, and its numbers on the next. Each camera follows an [image] section."""
    sections: list[tuple[str, list[tuple[str, list[str]]]]] = [("", [])]
    for line in (re.sub(r"[#;].*", "", line).strip() for line in text.splitlines()):
        entries = sections[-1][1]
        if line.startswith("["):
            sections.append((line.strip("[] "), []))
        elif label := re.match(r"(?!nan|inf)([A-Za-z][A-Za-z _]*)[=:]?(.*)", line):
            entries.append((label[1].strip(), label[2].split()))
        elif entries:
            entries[-1][1].extend(line.split())
    cameras, image = [], []
    for name, entries in sections[1:]:
        if name.lower() == "image":
            image = entries
        else:
            cameras.append((name, _unique(image + entries)))
    return _unique(cameras)
