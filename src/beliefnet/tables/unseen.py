"""What a user is told of cells that a model cannot read or fill."""

import warnings
from collections.abc import Sequence
from typing import Any


class UnseenLabelWarning(UserWarning):
    """A cell holds a label that training never saw, and is read as missing."""


def describe_unseen(title: str, unseen: Sequence[Any], n_unseen: int, n_rows: int, labels: Sequence[Any] = ()) -> str:
    known = f"the model's labels are {list(labels[:10])!r:.300}" if labels else "training never showed that"
    return f"{title} has {list(unseen[:5])!r:.200} in {n_unseen:,} of {n_rows:,} rows, but {known}."


def warn_of_unseen(title: str, unseen: Sequence[Any], n_unseen: int, n_rows: int, labels: Sequence[Any] = ()) -> None:
    message = describe_unseen(title, unseen, n_unseen, n_rows, labels)
    warnings.warn(f"{message} Such cells are read as missing.", UnseenLabelWarning, stacklevel=2)
