"""The CPU time and memory of reading camera files that are built to be costly, at two sizes.

    python benchmarks/camera_file_costs.py

A cost that grows in step with the file shows as about four times as much at the larger size, or less.
"""

import io
import time
import tracemalloc
import zipfile
from contextlib import suppress

import numpy as np

from firstpose import InputError
from firstpose.calibration.files.reading import parse_camera


def npz_declaring(shape: tuple[int, ...], dtype: object = "<f8") -> bytes:
    entry = io.BytesIO()
    np.lib.format.write_array_header_1_0(entry, {"descr": dtype, "fortran_order": False, "shape": shape})
    return zipped({"mtx.npy": entry.getvalue()})


def zipped(entries: dict[str, bytes], method: int = zipfile.ZIP_STORED) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return file.getvalue()


def costly_files(n_bytes: int) -> dict[str, bytes]:
    """Files of up to about `n_bytes` each, none of which holds a usable camera."""

    def repeated(piece: str, share: float = 1) -> str:
        return piece * int(share * n_bytes / len(piece.encode()))

    def numbered(pattern: str, share: float = 1) -> str:
        return "".join(pattern.replace("#", f"{n:06}") for n in range(int(share * n_bytes / (len(pattern) + 5))))

    doubling = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    entities = "".join(f'<!ENTITY e{n + 1} "&e{n};&e{n};">' for n in range(40))
    texts = {
        "XML declarations": repeated("<?"),
        "XML nesting": repeated("<a>"),
        "XML elements": f"<a>{numbered('<b#/>')}</a>",
        "XML entities": f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><a>&e40;</a>',
        "XML namespace": f'<a xmlns="{repeated("n", 0.5)}">{numbered("<b#/>", 0.5)}</a>',
        "YAML aliases of a long text": f"a: &a {repeated('1 ', 0.5)}\nK: [{repeated('*a,', 0.5)}]",
        "YAML aliases of aliases": doubling + "K: *a60",
        "YAML aliases of a mapping": f"a: &a {{{numbered('k#: 1, ', 0.5)}}}\n{numbered('b#: *a' + chr(10), 0.5)}",
        "YAML merges": f"a: &a {{{numbered('k#: 1, ', 0.5)}}}\n{numbered('b#: {<<: *a}' + chr(10), 0.5)}",
        "YAML nesting": repeated("["),
        "YAML values": f"K: [{repeated('1,')}]",
        "YAML documents": repeated("--- a\n"),
        "many cameras": numbered("c#: {K: []}\n"),
        "many empty mappings": numbered("c#: {}\n"),
        "many dotted keys": numbered("c#.fx: 1\n"),
        "many keys beside a camera": "K: [600, 0, 320, 0, 600, 240, 0, 0, 1]\n" + numbered("x#: [1, 2]\n"),
        "a long number": f"fx: {repeated('9')}",
        "a long line of spaces": repeated(" ") + "x",
        "tabs": repeated("\t") + "x",
        "accents": "a" + repeated("\u0315", 0.5) + repeated("\u0316", 0.5),
        "INI sections": f"[image]\n{numbered('a#' + chr(10), 0.5)}{numbered('[c#]' + chr(10), 0.5)}",
        "COLMAP cameras": numbered("# PINHOLE 640 480 1 1 1 1\n"),
        "COLMAP digits": repeated("1"),
    }
    return {name: text.encode() for name, text in texts.items()} | {
        "npz of shape (10000000, 0)": npz_declaring((10_000_000, 0)),
        "npz of shape (10**12,)": npz_declaring((10**12,)),
        "npz of empty texts": npz_declaring((10**8,), "<U0"),
        "npz of nested shapes": npz_declaring((1,), [("a", "<f8", (10**7, 0))]),
        "npz of many entries": zipped({f"{n}.npy": b"" for n in range(n_bytes // 100)}),
        "npz that unpacks": zipped({"mtx.npy": bytes(25_000_000)}, zipfile.ZIP_DEFLATED),
    }


def cost(data: bytes) -> tuple[float, float]:
    """CPU seconds, and then megabytes in a second run, since tracing slows it."""
    start_s = time.process_time()
    with suppress(InputError):
        parse_camera(data)
    cpu_s = time.process_time() - start_s
    tracemalloc.start()
    with suppress(InputError):
        parse_camera(data)
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return cpu_s, peak_mb


def main() -> None:
    print("| File | CPU s at 256 kB | MB at 256 kB | CPU s at 1 MB | MB at 1 MB |\n|---|---|---|---|---|")
    small, large = costly_files(2**18), costly_files(2**20)
    for name in small:
        print("| {} | {:.2f} | {:.0f} | {:.2f} | {:.0f} |".format(name, *cost(small[name]), *cost(large[name])))


if __name__ == "__main__":
    main()
