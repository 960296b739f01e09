"""A fit's progress in a file, so that a fit that was stopped goes on to the very model that it would have given."""

import signal
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from beliefnet.io import storage
from beliefnet.io.migrations import claim_run, split_entries
from beliefnet.io.storage import Tree
from beliefnet.ranks import current_ranks
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source
from beliefnet.version import __version__

SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 60.0  # seconds between writes
PATIENCE = 20  # a write waits for this many times its own duration, and for this part of the time so far
PROMPT_ROUND = 0.7  # seconds; a signal waits only for a round that is this quick


class Checkpoint:
    """To resume a fit, go through it again and recall each run of the loop by what made it.

    This one keeps nothing, and so takes no snapshots.
    """

    # The entries left of a fit that release 0.3 or an earlier one began.
    unkeyed: list[Tree] | None = None

    def recall(self, made_by: Tree) -> Tree | None:
        """The last snapshot of the run that begins now. `made_by` is all that sets it apart, given the runs before."""
        return None

    def offer(self, snapshot: Callable[[], Tree]) -> None:
        """Take a snapshot if one is due. The loop calls this between any two rounds of a run."""

    def finish(self, snapshot: Callable[[], Tree]) -> None:
        """Take a snapshot at the end of a run, or where a callback stops it."""

    def recall_result(self, made_by: Tree) -> Tree | None:
        """The result of a trial which begins now. If there is none, run the trial and then call `keep_result`."""
        return None

    def keep_result(self, result: Tree) -> None:
        """Keep a trial's result in place of the snapshots of its runs."""


class CheckpointFile(Checkpoint):
    """The clock decides when to write, which has no bearing on the model."""

    def __init__(self, path: storage.PathLike, header: Tree, entries: Tree, unkeyed: list[Tree] | None) -> None:
        self.path, self.header, self.entries, self.unkeyed = path, header, entries, unkeyed
        self.seed = int(header["seed"])  # of the fit that began it
        self.keys: list[str] = []  # of the entries that this fit has come by, the one at hand last
        self.n_keys_to_trial = 0
        self.began = self.due = time.monotonic()
        self.last_offer: float | None = None
        self.is_prompt = False
        self.signal: int | None = None  # one that has come, and waits for the end of the round
        self.handlers: dict[int, Any] = {}

    def recall(self, made_by: Tree) -> Tree | None:
        self.keys.append(key := _key([self.keys[-1:], made_by]))
        if key not in self.entries and (entry := claim_run(self.unkeyed or [], made_by)):
            self.entries[key] = entry
        return self.entries.get(key)

    def offer(self, snapshot: Callable[[], Tree]) -> None:
        now = time.monotonic()
        self.is_prompt, self.last_offer = self.last_offer is not None and now - self.last_offer < PROMPT_ROUND, now
        signals, are_due = zip(*current_ranks().gather((self.signal, now >= self.due)), strict=True)
        if any(signals) or any(are_due):
            self._note(snapshot())
        if any(signals):
            self._pass_on(max(filter(None, signals)))

    def finish(self, snapshot: Callable[[], Tree]) -> None:
        self.is_prompt, self.last_offer = False, None
        if not (saved := self.entries.get(self.keys[-1])) or not saved["place"]["is_finished"]:
            self._note(snapshot())
        if self.signal:
            self._pass_on(self.signal)

    def recall_result(self, made_by: Tree) -> Tree | None:
        self.keys.append(key := _key(made_by))
        self.n_keys_to_trial = len(self.keys)
        return self.entries.get(key, {}).get("result")

    def keep_result(self, result: Tree) -> None:
        while len(self.keys) > self.n_keys_to_trial:
            del self.entries[self.keys.pop()]
        self._note({"result": result})

    def _note(self, entry: Tree) -> None:
        began, self.entries[self.keys[-1]] = time.monotonic(), entry
        if current_ranks().rank == 0:
            storage.write(self.path, {"checkpoint": self.header, "entries": self.entries, "unkeyed": self.unkeyed})
        now = time.monotonic()
        pause = min(max((now - self.began) / PATIENCE, SHORTEST_PAUSE), LONGEST_PAUSE)
        self.due = now + max(pause, PATIENCE * (now - began))

    def listen(self) -> None:
        if threading.current_thread() is threading.main_thread():
            numbers = (n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) not in (None, signal.SIG_IGN))
            self.handlers = {number: signal.signal(number, self._on_signal) for number in numbers}

    def stop_listening(self) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)

    def _on_signal(self, number: int, frame: Any) -> None:
        """Where a round would keep the user waiting, the last write has to do."""
        if self.is_prompt and self.signal is None:
            self.signal = number
        else:
            self._pass_on(number)

    def _pass_on(self, number: int) -> None:
        """Pass a signal to the handler that was there before, which as a rule does not return."""
        self.signal = None
        self.stop_listening()
        signal.raise_signal(number)
        self.listen()


def digest(value: Any, checksum: int = 0) -> int:
    """A checksum of nested settings, tables and arrays."""
    if isinstance(value, Rows):
        return digest([value.source, value.targets], checksum)
    if isinstance(value, Source):
        checksum = digest([value.form.names, value.form.labels, value.n_columns], checksum)
        for _, block in value.blocks():
            checksum = digest(block, checksum)
        return checksum
    if isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            checksum = digest(item, checksum)
        return checksum
    is_numbers = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return zlib.crc32(np.ascontiguousarray(value).data if is_numbers else repr(value).encode(), checksum)


def _key(made_by: Any) -> str:
    """Rates and penalties count to three digits, since another processor may round them differently."""

    def rounded(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: rounded(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(rounded, value))
        return f"{value:.3g}" if isinstance(value, float) else value

    return f"{digest(rounded(made_by)):08x}"


@contextmanager
def checkpoint_at(
    path: storage.PathLike, header: Tree, seed: int, earlier: Callable[[], Tree] = dict
) -> Iterator[CheckpointFile]:
    """Open the file, or begin it with this seed.

    The `header` is all that must be the same to resume, under the names that an error gives. `earlier` gives what
    releases up to 0.3 wrote in its place, as far as that is known, with None for a name that they left out.
    """
    storage.writable(path)
    entries, unkeyed = dict[str, Tree](), None
    if current_ranks().gather(Path(path).exists())[0]:
        saved = storage.read(path)
        if not isinstance(saved, dict) or "checkpoint" not in saved:
            raise storage.ModelFileError(
                f"{path} is a saved model, not a checkpoint. Give the checkpoint its own file."
            )
        for name, value in (earlier() if isinstance(saved["entries"], list) else header).items():
            if saved["checkpoint"].get(name) not in (value, header.get(name)):
                raise ValueError(
                    f"The checkpoint {path} belongs to a fit with another {name}. "
                    "Resume with the same, or delete the checkpoint to start again."
                )
        (entries, unkeyed), seed = split_entries(saved), int(saved["checkpoint"]["seed"])
    checkpoint = CheckpointFile(path, header | {"seed": str(seed), "written_by": __version__}, entries, unkeyed)
    checkpoint.listen()
    try:
        yield checkpoint
    finally:
        checkpoint.stop_listening()
