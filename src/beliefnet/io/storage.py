"""Model files: safetensors with a JSON header, written whole or not at all. See docs/file-format.md."""

import errno
import json
import os
import secrets
import sys
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy

from beliefnet.backends.primitives import Array

if sys.platform != "win32":
    import fcntl

FORMAT_VERSION = 3
MOST_PADDING = 100
DRAFT = ".beliefnet-{}.part"
LARGEST_HEADER = 99_000_000  # safetensors reads none above 100 MB
PLAIN = {str, int, float, bool, type(None)}
Tree: TypeAlias = dict[str, Any]  # what a file holds: see `write`
PathLike: TypeAlias = str | os.PathLike[str]


class ModelFileError(ValueError):
    """A file that is damaged, not a beliefnet model, or from a newer release."""


def writable(path: PathLike) -> Path:
    """The file that writing to `path` would replace. Raises if that is bound to fail."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()  # permissions alone do not tell
    except OSError as error:
        raise type(error)(f"Cannot write {path}: the folder {target.parent} is not writable.") from error
    return target


def is_stream(path: PathLike) -> bool:
    """Such as /dev/null or a pipe, which must be written to and not replaced."""
    return Path(path).is_char_device() or Path(path).is_fifo()


def _remove_abandoned_drafts(folder: Path) -> None:
    """A writer locks its draft, and a killed one loses the lock. Windows deletes no file that is open."""
    for draft in folder.glob(DRAFT.format("*")):
        with suppress(OSError), ExitStack() as stack:
            if sys.platform != "win32":
                fcntl.flock(stack.enter_context(draft.open("rb")), fcntl.LOCK_SH | fcntl.LOCK_NB)
            draft.unlink()


def _locked_draft(draft: Path) -> IO[bytes]:
    while True:
        file = draft.open("xb")
        if sys.platform != "win32":
            with suppress(OSError):  # where there are no locks, no draft is removed either
                fcntl.flock(file, fcntl.LOCK_EX)
        if draft.exists():  # another save may have removed it just before the lock
            return file
        file.close()


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete and on disk."""
    target = Path(path).resolve()
    draft = target.with_name(DRAFT.format(secrets.token_hex(8)))
    try:
        if is_stream(path):
            with Path(path).open("wb") as stream:
                yield stream
            return
        _remove_abandoned_drafts(target.parent)
        with _locked_draft(draft) as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # it renames no open file; elsewhere the lock must last
                file.close()
            draft.replace(target)
    except OSError as error:
        if error.errno != errno.ENOSPC and not is_stream(path):
            writable(path)  # it names the usual causes
        if error.errno is None or (error.errno != errno.ENOSPC and error.filename not in (None, str(draft))):
            raise
        raise type(error)(error.errno, f"Cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _checksum(header: str, arrays: Mapping[str, Array]) -> str:
    checksum = zlib.crc32(header.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).data, checksum)
    return f"{checksum:08x}"


def _flatten(tree: Any, place: str, arrays: dict[str, Array]) -> Any:
    """The tree as JSON can hold it. Its arrays of numbers move to `arrays`, named by their place."""
    if type(tree) in PLAIN or (type(tree) is list and PLAIN.issuperset(map(type, tree))):
        return tree
    if isinstance(tree, np.ndarray) and tree.dtype.kind in "biuf":
        arrays[place] = np.ascontiguousarray(tree, tree.dtype.newbyteorder("<"))  # as it is stored
        return {"$array": place}
    if isinstance(tree, np.ndarray):
        return {"$labels": [tree.dtype.kind, _flatten(tree.tolist(), place, arrays)]}
    if isinstance(tree, dict) and not all(isinstance(key, str) and key[:1] != "$" and "." not in key for key in tree):
        return {"$pairs": _flatten([list(pair) for pair in tree.items()], place, arrays)}
    if isinstance(tree, dict):
        return {key: _flatten(value, f"{place}.{key}".lstrip("."), arrays) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        items = [_flatten(value, f"{place}.{index}", arrays) for index, value in enumerate(tree)]
        return items if isinstance(tree, list) else {"$tuple": items}
    return tree.item() if isinstance(tree, np.generic) else tree


def _revive(arrays: dict[str, Array], node: dict[str, Any]) -> Any:
    """No array serves twice, and no long label pads the others, so that a small file cannot stand for a large tree."""
    if len(node) != 1:
        return node
    match node:
        case {"$array": name}:
            return arrays.pop(name)
        case {"$labels": [kind, labels]}:
            objects = np.array(labels, object)
            lengths = [len(str(label)) for label in objects.flat]
            is_even = objects.size * max(lengths, default=0) <= MOST_PADDING * (sum(lengths) + objects.size)
            return objects.astype(str) if kind == "U" and is_even else objects
        case {"$pairs": pairs}:
            return dict(pairs)
        case {"$tuple": items}:
            return tuple(items)
    return node


def write(path: PathLike, tree: dict[str, Any]) -> None:
    """`tree` may nest dicts, lists, tuples, arrays, numbers, text and None."""
    arrays: dict[str, Array] = {}
    text = json.dumps(_flatten(tree, "", arrays))
    metadata = {"beliefnet_format": str(FORMAT_VERSION), "header": text, "crc32": _checksum(text, arrays)}
    if len(json.dumps(text)) > LARGEST_HEADER:
        raise ValueError(
            f"Cannot write {path}: labels, history and notes take over {LARGEST_HEADER:,} bytes, the limit."
        )
    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, metadata))


def read(path: PathLike) -> Any:
    """The tree that was written."""
    Path(path).open("rb").close()  # for Python's own errors, which name the path
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_version(path, metadata.get("beliefnet_format"))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, AttributeError, TypeError) as error:
        raise ModelFileError(f"{path} is truncated, damaged or not a beliefnet model file ({error}).") from error
    text = metadata.get("header", "")
    if metadata.get("crc32") != _checksum(text, arrays):
        raise ModelFileError(f"{path} is damaged: its contents do not match its checksum.")
    try:
        return json.loads(text, object_hook=partial(_revive, arrays))
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise ModelFileError(f"{path} is damaged: its header cannot be read ({error!r}).") from error


def _check_version(path: PathLike, version: str | None) -> None:
    if version is None:
        raise ModelFileError(f"{path} is a safetensors file, but not a beliefnet model.")
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise ModelFileError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade beliefnet."
        )
