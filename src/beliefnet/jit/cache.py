"""Compiled kernels on disk. Whatever is wrong with an entry, it costs one compilation.

Numba's own cache watches a kernel's file but not what it inlines, and its index can be torn by two processes. Here an
entry is one file that is named after all that made it, carries its own checksum, and appears whole or not at all.
"""

import os
import pickle
import re
import sys
import time
import uuid
import zlib
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize

from beliefnet.version import __version__

STALE = 30 * 24 * 3600  # seconds without use, after which the next compilation deletes an entry
# `ast` would add 40 ms to every start.
_IMPORT = re.compile(r"\n *(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))")


def _digest(*parts: Any) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _file(root: Path, module: str) -> Path | None:
    path = root.joinpath(*module.split("."))
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)


@cache
def _read(root: Path, module: str) -> tuple[int, set[str]]:
    """A checksum of a module's source, and the modules of its own package that it imports."""
    file, imported = _file(root, module), set()
    source = file.read_text("utf-8") if file else __version__  # a frozen or zipped install changes only by releases
    for home, members, whole in _IMPORT.findall("\n" + source):
        if (name := whole or home).partition(".")[0] == module.partition(".")[0]:
            inner = (
                [f"{name}.{x}" for x in re.findall(r"\w+", members)] if root.joinpath(*name.split(".")).is_dir() else []
            )
            imported |= {x if _file(root, x) else name for x in inner} or {name}
    return zlib.crc32(source.encode()), imported


@cache
def sources(module: str) -> dict[str, int]:
    """Checksums of all that a module's kernels can inline: itself and what it imports, however indirectly."""
    root, found, new = Path(str(sys.modules[module].__file__)).parents[module.count(".")], set[str](), {module}
    while new:
        found |= new
        new = {name for each in new for name in _read(root, each)[1]} - found
    return {name: _read(root, name)[0] for name in sorted(found)}


class KernelCache(caching.NullCache):
    """Stands in for the cache of a Numba dispatcher."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.sources = sources(function.__module__)  # now: an upgrade may replace the files under a running process

    def _path(self, signature: Any, codegen: Any) -> Path:
        folder = caching.CompileResultCacheImpl(self.function).locator.get_cache_path()
        tools = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
        key = _digest(self.sources, self.function.__module__, [*map(str, signature)], codegen.magic_tuple(), tools)
        return Path(folder, f"{self.function.__qualname__}-{key}.kernel")

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):  # whatever the fault, compiling is the cure
            path = self._path(signature, context.codegen())
            content = path.read_bytes()
            if content[:4] == _checksum(path, content[4:]):  # LLVM would crash on damaged machine code
                with suppress(OSError):
                    path.touch()
                return compiler.CompileResult._rebuild(context, *pickle.loads(content[4:]))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        with suppress(OSError, RuntimeError):  # the second: no folder can be written to
            path, content = self._path(signature, compiled.codegen), serialize.dumps(compiled._reduce())
            _delete_stale(path.parent)
            part = path.with_name(f"{uuid.uuid4().hex}.kernel")
            try:
                part.write_bytes(_checksum(path, content) + content)
                part.replace(path)
            finally:
                part.unlink(missing_ok=True)


def _checksum(path: Path, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(os.fsencode(path.name))).to_bytes(4)


def _delete_stale(folder: Path) -> None:
    for path in folder.iterdir():
        with suppress(OSError):
            if path.suffix in (".kernel", ".nbi", ".nbc") and path.stat().st_mtime < time.time() - STALE:
                path.unlink()
