"""The file: an uncompressed zip of every array's bytes, end to end, and a JSON manifest."""

import hashlib
import io
import json
import math
import re
import struct
import zipfile
import zlib
from typing import Any

import numpy as np

from cfmatch.errors import InputError

FORMAT = 1

# This name's length starts the arrays at byte 64, so that they can be used where they lie.
_ARRAYS = "cfmatch.arrays"
_MANIFEST = "manifest.json"
_HEADER = 30  # bytes of a zip member's header, before its name
SIGNATURE_BYTES = _HEADER + len(_ARRAYS)
_ALIGNMENT = 16
_DTYPE = re.compile(r"\|[biu]1|<[iuf][248]|<[mM]8(\[\w+\])?")

Parts = list[Any]  # buffers that make up a file, which point into the arrays themselves


class _Collector(io.RawIOBase):
    def __init__(self) -> None:
        self.parts: Parts = []

    def write(self, data: Any) -> int:
        self.parts.append(data)
        return len(data)


def _seal(objects: bytes, crc: int) -> str:
    """Ties the manifest to the arrays, and shows an edit that a zip program has packed again."""
    return hashlib.sha256(b"%d" % crc + objects).hexdigest()


def _compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def _laid_out(array: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The order in memory is kept, since it decides the last bit of a product."""
    order = "F" if array.ndim > 1 and abs(array.strides[0]) < abs(array.strides[-1]) else "C"
    little = array.astype(array.dtype.newbyteorder("<"), copy=False)
    if not _DTYPE.fullmatch(little.dtype.str):
        raise InputError(f"Values of type {array.dtype} cannot be saved. Convert them to float64.")
    flat = (little.T if order == "F" else little).ravel()
    return [little.dtype.str, array.shape, order], flat.view(np.uint8)


def pack(objects: list[Any], arrays: list[np.ndarray]) -> Parts:
    sink, layouts = _Collector(), []
    with zipfile.ZipFile(sink, "w") as archive:
        with archive.open(info := zipfile.ZipInfo(_ARRAYS), "w", force_zip64=True) as member:
            for layout, data in map(_laid_out, arrays):
                layouts.append(layout)
                member.write(data.data)
                member.write(bytes(-len(data) % _ALIGNMENT))
        body = _compact({"arrays": layouts, "objects": objects})
        head = _compact({"format": FORMAT, "sha256": _seal(body, info.CRC)})
        archive.writestr(zipfile.ZipInfo(_MANIFEST), head[:-1] + b',\n"body":' + body + b"}")
    return sink.parts


def require_signature(start: bytes) -> None:
    if start[:4] != b"PK\x03\x04" or start[_HEADER:SIGNATURE_BYTES] != _ARRAYS.encode():
        raise InputError("It is not a file that cfmatch saved. Give one that save() wrote.")


def _member(data: bytes, info: zipfile.ZipInfo) -> memoryview:
    """Nothing is ever inflated, so a file takes about as much memory as it does disk."""
    if info.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{info.filename} is compressed")
    lengths = struct.unpack_from("<HH", data, info.header_offset + _HEADER - 4)
    start = info.header_offset + _HEADER + sum(lengths)
    content = memoryview(data)[start : start + info.file_size]
    if len(content) != info.file_size or zlib.crc32(content) != info.CRC:
        raise ValueError(f"{info.filename} fails its checksum")
    return content


def unpack(data: bytes) -> tuple[list[Any], list[np.ndarray]]:
    """The objects' descriptions, and read-only arrays that share the memory of `data`."""
    require_signature(data)
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except zipfile.BadZipFile:
        raise InputError("It is truncated or damaged. Copy or save it again.") from None
    text = bytes(_member(data, archive.getinfo(_MANIFEST)))
    manifest = json.loads(text)
    if manifest["format"] > FORMAT:
        raise InputError(
            f"It has format {manifest['format']}, and this cfmatch reads formats up to {FORMAT}. "
            "A newer cfmatch saved it: upgrade to load it."
        )
    info = archive.getinfo(_ARRAYS)
    if manifest["sha256"] != _seal(text.partition(b'\n"body":')[2][:-1], info.CRC):
        raise ValueError("it was changed after it was saved")
    content, arrays, at = _member(data, info), [], 0
    for dtype, shape, order in manifest["body"]["arrays"]:
        if not _DTYPE.fullmatch(dtype) or min(shape, default=0) < 0:
            raise ValueError("an array has an unknown type or shape")
        flat = np.frombuffer(content, dtype, math.prod(shape), at)
        arrays.append(np.require(flat, requirements="A").reshape(shape, order=order))
        at += flat.nbytes + -flat.nbytes % _ALIGNMENT
    if at != len(content):
        raise ValueError("the arrays' shapes do not fit their bytes")
    return manifest["body"]["objects"], arrays
