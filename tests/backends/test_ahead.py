import subprocess
import sys

import numba
import pytest

from beliefnet.backends import ahead


@pytest.mark.parametrize("n_threads", [1, 2])
def test_a_process_starts_at_the_first_compilation_and_ends_with_the_block(n_threads, monkeypatch):
    processes, start = [], subprocess.Popen

    def watched(*arguments, **options):
        processes.append(start(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(ahead, "N_THREADS", n_threads)
    monkeypatch.setattr(subprocess, "Popen", watched)
    with ahead.compiling_ahead():
        assert not processes
        numba.njit(lambda: 1)(), numba.njit(lambda: 2)()
    assert [process.returncode is not None for process in processes] == [True] * (n_threads - 1)


def test_the_process_runs_to_its_end():
    """In use, it would fail in silence."""
    assert subprocess.run([sys.executable, "-m", ahead.__name__], check=False).returncode == 0
