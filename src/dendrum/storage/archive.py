"""The container: a ZIP archive of a JSON header and the bytes of its arrays.

plane
    One byte of every item of an array: first all the lowest bytes, and so on. Like bytes compress
    better side by side, and the planes that small integers leave empty are dropped.
"""

import hashlib
import io
import json
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from dendrum.model.stored.fields import FORMAT, Fields, NewerFileError, require

_HEADER, _ARRAYS = "dendrum.json", "arrays.bin"
# Where ZIP puts the name of the first member.
_SIGNATURE = re.compile(b"PK\3\4.{26}" + re.escape(_HEADER.encode()), re.DOTALL)
_SEAL_SIZE = 64
# Deflate can't shrink anything further than this.
_BEST_RATIO = 1032
# The usual level of 6 takes twice as long, to save about a hundredth.
_EFFORT = 4
PLAIN_DTYPE = re.compile(r"[<|](b1|[iuf][1248]|[SU][1-9]\d*|[Mm]8(\[\w+\])?)")


def write_archive(header: dict[str, Any], arrays: list[NDArray[Any]]) -> bytes:
    """The bytes of a file. The same model always gives the same ones."""
    planes = [_to_planes(array) for array in arrays]
    listing = [
        {"dtype": array.dtype.newbyteorder("<").str, "shape": array.shape, "planes": len(part)}
        for array, part in zip(arrays, planes, strict=True)
    ]
    text = json.dumps({"format": FORMAT, **header, "arrays": listing}, separators=(",", ":"))
    return seal({_HEADER: text.encode(), _ARRAYS: b"".join(part.tobytes() for part in planes)})


def seal(members: dict[str, bytes]) -> bytes:
    """Zip the members. The archive's comment, which ends it, is the SHA-256 of all before it."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = bytes(_SEAL_SIZE)
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, _EFFORT)
    body = buffer.getbuffer()[:-_SEAL_SIZE]
    return b"".join([body, _digest(body)])


def read_start(file: BinaryIO) -> bytes:
    """The first bytes of a file, if they are ours. Any other file is left unread."""
    start = file.read(30 + len(_HEADER))
    if _SIGNATURE.match(start):
        return start
    if start.startswith(b"\x80"):
        raise ValueError("it looks like a pickle, and only files written by dendrum.save are read")
    if b"PK\3\4".startswith(start[:4]) and len(start) < 30 + len(_HEADER):
        raise ValueError("it is empty or truncated")
    raise ValueError("it doesn't begin as one does")


def read_archive(data: bytes) -> tuple[Fields, list[NDArray[Any]]]:
    """The header and the arrays of a file."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            header = Fields(json.loads(_read_member(archive, _HEADER, len(data))))
            # The version comes first, since a later one may be sealed in another way.
            if (version := header.integer("format", 1)) > FORMAT:
                raise NewerFileError(f"it has format {version}, and this one reads up to {FORMAT}")
            is_sealed = _digest(memoryview(data)[:-_SEAL_SIZE]) == data[-_SEAL_SIZE:]
            require(is_sealed, "it was truncated or altered, as its checksum shows")
            content = _read_member(archive, _ARRAYS, len(data))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise ValueError(f"it was truncated or altered ({error})") from None
    return header, list(_cut_arrays(header.list("arrays", dict), content))


def _digest(body: memoryview) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def _read_member(archive: zipfile.ZipFile, name: str, file_size: int) -> bytes:
    require(name in archive.namelist(), f"it has no {name}")
    member = archive.getinfo(name)
    is_plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    require(is_plain and not member.flag_bits & 1, f"{name} was altered")
    require(member.file_size <= file_size * _BEST_RATIO, f"{name} declares an impossible size")
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def _to_planes(array: NDArray[Any]) -> NDArray[np.uint8]:
    items = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel()
    if items.dtype.kind == "b":
        return np.packbits(items)[None]
    n_planes = size = items.itemsize
    if items.dtype.kind == "i":
        # Numbering 0, -1, 1, -2, ... from 0 keeps small negative numbers small too.
        items = ((items << 1) ^ (items >> (8 * size - 1))).astype(f"<u{size}")
    if items.dtype.kind == "u":
        n_planes = max(-(-int(items.max(initial=0)).bit_length() // 8), 1)
    return items.view(np.uint8).reshape(-1, size).T[:n_planes]


def _cut_arrays(listing: list[Any], content: bytes) -> Iterator[NDArray[Any]]:
    """The arrays in turn. None is made before its bytes are known to be there."""
    rest = np.frombuffer(content, np.uint8)
    for entry in map(Fields, listing):
        name, shape = entry.get("dtype", str), entry.list("shape", int)
        require(PLAIN_DTYPE.fullmatch(name), f"an array has the unknown type {name!r}")
        dtype, n_items = np.dtype(name), math.prod(shape)
        n_planes = entry.integer(
            "planes", 1 if dtype.kind in "iu" else dtype.itemsize, dtype.itemsize
        )
        size = -(-n_items // 8) if dtype.kind == "b" else n_items * n_planes
        require(min(shape, default=0) >= 0, "an array has a negative size")
        require(size <= len(rest), "an array declares more items than the file holds")
        planes, rest = rest[:size].reshape(n_planes, size // n_planes), rest[size:]
        yield _from_planes(planes, dtype, n_items).reshape(shape)
    require(len(rest) == 0, "it holds bytes that belong to no array")


def _from_planes(planes: NDArray[np.uint8], dtype: np.dtype[Any], n_items: int) -> NDArray[Any]:
    if dtype.kind == "b":
        return np.unpackbits(planes, count=n_items).view(np.bool_)
    if dtype.kind in "iu":
        numbers = planes[-1].astype(f"u{dtype.itemsize}")
        for plane in planes[-2::-1]:
            numbers <<= 8
            numbers |= plane
        if dtype.kind == "u":
            return numbers
        return ((numbers >> 1) ^ -(numbers & 1)).view(f"i{dtype.itemsize}")
    items = planes.T.copy().ravel()
    require(dtype.kind != "U" or items.view("<u4").max(initial=0) < 0x110000, "a text is garbled")
    return items.view(dtype).astype(dtype.newbyteorder("="), copy=False)
