"""The container: an uncompressed zip of one JSON document and the arrays that it names.

In memory a document is a tree of dicts, lists, JSON's scalars and arrays. With no compression, and every
size checked against the file's own, reading takes memory in proportion to the file.
"""

import contextlib
import json
import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from pytulpa.errors import InputError, InputTypeError

FORMAT = "pytulpa fit"
VERSION = 2
_DOCUMENT = "fit.json"
_MOST_JSON_BYTES = 2**24
_FIRST_NAME_AT = 30  # bytes into a zip file


class Unreadable(InputError):
    """A refusal of a file that already says all there is to say."""


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"`path` must be text or a Path; got {type(path).__name__}.")
    result = Path(path).expanduser()
    if result.exists() and not result.is_file():
        raise InputError(f"`path` must name a file; {str(result)!r} is a directory or a device.")
    return result


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def write_archive(path: Path, document: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def by_name(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := f"{len(arrays)}.npy"] = value
        return {"$array": name}

    whole = {"format": FORMAT, "version": VERSION, **document}
    text = json.dumps(whole, default=by_name, allow_nan=False)
    if len(text) > _MOST_JSON_BYTES:
        raise InputError(f"The fit's names and settings exceed the limit of {_MOST_JSON_BYTES:,} bytes.")
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save: there is no directory {str(path.parent)!r}.")
    partial = path.with_name(f".pytulpa-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever a file's contents provoke into one clear error."""
    try:
        yield
    except Unreadable:
        raise
    except Exception as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
        raise Unreadable(
            f"{str(path)!r} is truncated or damaged: {problem[:300].rstrip('.')}. "
            "Restore it from a copy, or fit again."
        ) from error


def read_archive(path: Path) -> dict[str, Any]:
    foreign = Unreadable(f"{str(path)!r} is not a fit saved by pytulpa. Such files come from fit.save(path).")
    with path.open("rb") as file, blaming(path):
        size, start = os.fstat(file.fileno()).st_size, file.read(_FIRST_NAME_AT + len(_DOCUMENT))
        require(len(start) > _FIRST_NAME_AT + 7 or not b"PK".startswith(start[:2]), f"it has {size} bytes")
        if start[_FIRST_NAME_AT:] != _DOCUMENT.encode():
            raise foreign
        require(zipfile.is_zipfile(file), "its end is missing")
        with zipfile.ZipFile(file) as archive:
            members = {member.filename: member for member in archive.infolist()}
            require(members[_DOCUMENT].file_size <= _MOST_JSON_BYTES, f"{_DOCUMENT} is too large")
            with _open(archive, members[_DOCUMENT]) as member:
                document = json.loads(member.read())
            if not isinstance(document, dict) or document.get("format") != FORMAT:
                raise foreign
            _check_version(path, document["version"])
            require(sum(m.file_size for m in members.values()) <= size, "it claims more bytes than it has")

            def with_arrays(node: Any) -> Any:
                if isinstance(node, list):
                    return list(map(with_arrays, node))
                if not isinstance(node, dict):
                    return node
                if "$array" in node:
                    # Taking each member once stops a small file from naming one array many times over.
                    return _read_array(archive, members.pop(node["$array"]), size)
                return {key: with_arrays(value) for key, value in node.items()}

            return with_arrays(document)


def _check_version(path: Path, version: Any) -> None:
    require(type(version) is int and version >= 1, "its version is not a whole number from 1")
    if version > VERSION:
        raise Unreadable(
            f"{str(path)!r} has format {version}, from a newer pytulpa; this one reads up to format "
            f"{VERSION}. Upgrade pytulpa."
        )


def _open(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    plain = member.compress_type == zipfile.ZIP_STORED and member.compress_size == member.file_size
    require(plain, f"{member.filename} is compressed, which a saved fit never is")
    return archive.open(member)


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, file_size: int) -> Any:
    with _open(archive, member) as stream:
        require(np.lib.format.read_magic(stream) == (1, 0), f"{member.filename} is not of .npy version 1")
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        require(dtype.kind in "biufcmM", f"{member.filename} holds other things than numbers")
        fills = math.prod(shape) * dtype.itemsize == member.file_size - stream.tell()
        require(
            fills and all(0 <= length <= file_size for length in shape),
            f"the header of {member.filename} disagrees with its size",
        )
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)
