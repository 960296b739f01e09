"""The cache of compiled kernels, tried on a tiny kernel in a package of its own."""

import ast
import errno
import importlib
import os
import sys
import time
from pathlib import Path

import numba
import numpy as np
import pytest

import beliefnet
from beliefnet.jit import cache

FILES = {
    "__init__": "",
    "constants": "STEP = 1\n",
    "middle": "from toy.constants import (\n    STEP,  # with a comment\n)\n",
    "unrelated": "",
    "kernels": """
from beliefnet.jit.threads import parallel, serial
from toy import middle

@serial
def first(values):
    return values[0] + middle.STEP

@parallel
def fill(task, thread, values):
    values[task] = middle.STEP
""",
}


class Toy:
    def __init__(self, folder):
        self.folder, self.cache = folder / "toy", folder / "cache"

    def start(self):
        """The kernels as a new process would find them."""
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]
        for remembered in cache.sources, cache._read, cache._file:
            remembered.cache_clear()
        importlib.invalidate_caches()
        return importlib.import_module("toy.kernels")

    def run(self, dtype="f"):
        """The result, and whether it took a compilation."""
        kernel = self.start().first
        return kernel(np.ones(1, dtype)), bool(kernel.stats.cache_misses)

    def entries(self):
        return sorted(self.cache.glob("*/*"))


@pytest.fixture
def toy(tmp_path, monkeypatch):
    toy = Toy(tmp_path)
    toy.folder.mkdir()
    for name, source in FILES.items():
        (toy.folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(toy.cache))
    return toy


def test_a_kernel_is_rebuilt_when_what_it_inlines_changes_and_only_then(toy):
    assert toy.run() == (2, True)
    (toy.folder / "unrelated.py").write_text("STEP = 7\n")
    assert toy.run() == (2, False)
    (toy.folder / "constants.py").write_text("STEP = 2\n")
    assert toy.run() == (3, True)


def test_a_parallel_kernel_is_keyed_by_its_own_module(toy):
    for step in 1, 2:
        (toy.folder / "constants.py").write_text(f"STEP = {step}\n")
        toy.start().fill(1, 1, values := np.zeros(1))
        assert values[0] == step


def test_an_upgrade_under_a_running_process_leaves_no_old_code_under_the_new_key(toy):
    running = toy.start()
    (toy.folder / "constants.py").write_text("STEP = 2\n")
    assert running.first(np.ones(1, "f")) == 2
    assert toy.run() == (3, True)


@pytest.mark.parametrize("module", ["beliefnet.tables.kernels", "beliefnet.backends.cpu.bernoulli"])
def test_the_key_covers_every_import_that_python_would_parse(module):
    importlib.import_module(module)
    covered = set(cache.sources(module))
    assert {module, "beliefnet.jit.vectors", "beliefnet.jit.native", "beliefnet.arrays"} <= covered
    assert ("beliefnet.backends.randomness" in covered) == module.endswith("bernoulli")
    assert not [name for name in covered if name.startswith(("beliefnet.estimators", "beliefnet.backends.cuda"))]
    for name in covered:
        for node in ast.walk(ast.parse(Path(sys.modules[name].__file__).read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith(beliefnet.__name__)):
                assert node.module in covered or {f"{node.module}.{x.name}" for x in node.names} <= covered


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[: len(x) // 2], lambda x: x[:500] + bytes(200) + x[700:]],
    ids=["empty", "cut off", "overwritten"],
)
def test_a_damaged_entry_costs_one_compilation(toy, damage):
    toy.run()
    (entry,) = toy.entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [toy.run(), toy.run()] == [(2, True), (2, False)]


def test_an_entry_never_serves_another_signature(toy):
    toy.run("f"), toy.run("d")
    one, other = toy.entries()
    one.write_bytes(other.read_bytes())
    assert sorted([toy.run("f"), toy.run("d")]) == [(2, False), (2, True)]


@pytest.mark.parametrize("rival", ["f", "d"])
def test_two_first_runs_at_once_both_leave_sound_entries(toy, monkeypatch, rival):
    replace = Path.replace

    def overtaken(part, path):
        monkeypatch.setattr(Path, "replace", replace)
        assert toy.run(rival) == (2, True)
        return replace(part, path)

    monkeypatch.setattr(Path, "replace", overtaken)
    assert toy.run("f") == (2, True)
    assert [toy.run("f"), toy.run(rival)] == [(2, False)] * 2
    assert len(toy.entries()) == len({"f", rival})


def test_a_full_disk_costs_a_compilation_and_leaves_nothing(toy, monkeypatch):
    def fill_up(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert toy.run() == (2, True)
    assert not toy.entries()


def test_kernels_run_where_no_folder_can_be_written_to(toy, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "makedirs", refuse)
    assert [toy.run(), toy.run()] == [(2, True)] * 2


def test_a_compilation_deletes_the_entries_that_have_long_been_unused(toy):
    toy.run("f")
    (used,) = toy.entries()
    unused, foreign = [used.with_name("old.kernel"), used.with_name("old.nbi")], used.with_name("module.pyc")
    for path in used, *unused, foreign:
        path.touch()
        os.utime(path, (time.time() - cache.STALE - 60,) * 2)
    assert [toy.run("f"), toy.run("d")] == [(2, False), (2, True)]
    assert [path.exists() for path in (used, foreign, *unused)] == [True, True, False, False]
