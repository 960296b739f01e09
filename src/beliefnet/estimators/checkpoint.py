"""A fit's journal in a file, so that a fit that was stopped goes on to the very model that it would have given."""

import signal
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from beliefnet import storage
from beliefnet.backends.ranks import current_ranks
from beliefnet.estimators.migration import claim_run, split_entries
from beliefnet.estimators.shell import Shell
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source
from beliefnet.training.snapshots import Journal, Tree
from beliefnet.version import __version__

SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 60.0  # seconds between writes
PATIENCE = 20  # a write waits for this many times its own duration, and for this part of the time so far
PROMPT_ROUND = 0.7  # seconds; a signal waits only for a round that is this quick


class Checkpoint(Journal):
    """The clock decides when to write, which has no bearing on the model."""

    def __init__(self, path: storage.PathLike, header: Tree, entries: Tree, unkeyed: list[Tree] | None) -> None:
        self.path, self.header, self.entries, self.unkeyed = path, header, entries, unkeyed
        self.keys: list[str] = []  # of the entries that this fit has come by, the one at hand last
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

    def once(self, made_by: Tree, work: Callable[[], Tree]) -> Tree:
        self.keys.append(key := _key(made_by))
        if key not in self.entries and self.unkeyed and "result" in self.unkeyed[0]:
            self.entries[key] = self.unkeyed.pop(0)
        if key not in self.entries:
            result = work()
            while self.keys[-1] != key:
                del self.entries[self.keys.pop()]
            self._note({"result": result})
        return self.entries[key]["result"]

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
        """To the handler that was there before, which as a rule does not return."""
        self.signal = None
        self.stop_listening()
        signal.raise_signal(number)
        self.listen()


def _digest(value: Any, checksum: int = 0) -> int:
    """Of nested settings, tables and arrays."""
    if isinstance(value, Rows):
        return _digest([value.source, value.targets], checksum)
    if isinstance(value, Source):
        checksum = _digest([value.form.names, value.form.labels, value.n_columns], checksum)
        for _, block in value.blocks():
            checksum = _digest(block, checksum)
        return checksum
    if isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            checksum = _digest(item, checksum)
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

    return f"{_digest(rounded(made_by)):08x}"


def _header(model: Shell, data: Any) -> Tree:
    """All that must be the same to resume, under the names that an error gives."""
    tree, network = model._tree(with_state=False), vars(model).get("network_")
    settings = tree["settings"] | tree["estimators"] | {"device": model.device}
    return {
        "number of ranks": current_ranks().size,
        "kind of model": tree["estimator"],
        "table of data": _digest(data),
        "model to start from": _digest(network and network.parameters()),
        **{f"setting of {name}": _digest(value) for name, value in settings.items() if name != "verbose"},
    }


@contextmanager
def journal_at(path: storage.PathLike | None, model: Shell, *data: Any) -> Iterator[Journal]:
    """If the file is there, the model takes the seed that it had then."""
    if path is None:
        yield Journal()
        return
    storage.writable(path)
    header, entries, unkeyed = _header(model, data), dict[str, Tree](), None
    if current_ranks().gather(Path(path).exists())[0]:
        saved = storage.read(path)
        if not isinstance(saved, dict) or "checkpoint" not in saved:
            raise storage.ModelFileError(
                f"{path} is a saved model, not a checkpoint. Give the checkpoint its own file."
            )
        if other := next((name for name, value in header.items() if saved["checkpoint"].get(name) != value), None):
            raise ValueError(
                f"The checkpoint {path} belongs to a fit with another {other}. "
                "Resume with the same, or delete the checkpoint to start again."
            )
        entries, unkeyed = split_entries(saved)
        model._reseed(int(saved["checkpoint"]["seed"]))
    journal = Checkpoint(path, header | {"seed": str(model._seed), "written_by": __version__}, entries, unkeyed)
    journal.listen()
    try:
        yield journal
    finally:
        journal.stop_listening()
