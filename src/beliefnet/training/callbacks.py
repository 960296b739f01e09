"""Who hears of a fit while it runs: the user's callback, a progress bar and a checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from beliefnet.caching import cached
from beliefnet.ranks import current_ranks
from beliefnet.training.checkpoint import Checkpoint

Progress: TypeAlias = Callable[[str, int, int], None]  # takes a stage's name, its steps so far and its steps in all


class Record(dict[str, Any]):
    """An entry of `history_`. Its `network` is the one in training, which goes on changing after the callback."""

    def __init__(self, entry: dict[str, Any], current_network: Callable[[], Any]) -> None:
        super().__init__(entry)
        self._current_network = current_network

    @cached
    def network(self) -> Any:
        """A `Network`, which in a greedy stack has the layers so far; or a predictor's `MLP`, or a `Graph`."""
        return self._current_network()

    def __missing__(self, key: str) -> Any:
        if key != "network":
            raise KeyError(key)
        return self.network


@dataclass
class Callbacks:
    """`on_record` gets each `Record`. Once it has returned something true, no stage trains until the next `fit`."""

    on_record: Callable[[Record], object] | None = None
    on_progress: Progress = lambda name, done, total: None
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    is_stopped: bool = False

    def for_trial(self) -> "Callbacks":
        """A trial shows its progress and is kept in the checkpoint, but is none of the user's callback's business."""
        return Callbacks(None, lambda name, *steps: self.on_progress(f"Trials: {name}", *steps), self.checkpoint)

    def tell(self, record: Record) -> None:
        if self.on_record:
            self.is_stopped = any(current_ranks().gather(bool(self.on_record(record))))
