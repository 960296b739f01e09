"""What every estimator does around its model: one template for `fit`, reading tables, and keeping seeds."""

import copy
import functools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from beliefnet.backends import backend_for
from beliefnet.backends.primitives import Array
from beliefnet.caching import cached
from beliefnet.estimators import arguments, saving
from beliefnet.estimators.memory import explains_memory
from beliefnet.estimators.sklearn_callbacks import OnRecord, SklearnCallbacks
from beliefnet.inference import blas
from beliefnet.io import alphabets, migrations
from beliefnet.io.storage import PathLike, Tree
from beliefnet.ranks import current_ranks
from beliefnet.selection.auto import Task
from beliefnet.selection.holdout import numbered_groups
from beliefnet.tables import intake
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Form, Source
from beliefnet.training import Callbacks, Data, Loader, Record
from beliefnet.training.progress import describe_columns, progress_bars, say

Callback = OnRecord | Callbacks | None


def with_unlabeled(weights: Array | None, n_rows: int) -> Array | None:
    """The weights of the labelled rows and then of any others, which count as much as the former do on average."""
    return weights if weights is None else np.pad(weights, (0, n_rows - len(weights)), "mean")


class Estimator(SklearnCallbacks, BaseEstimator):
    """A subclass says how its columns become units, what its targets are, how it trains, and what it stores."""

    device: str
    random_state: Any
    encoding_: Encoding
    n_features_in_: int
    notes_: dict[str, Any]  # anything that JSON can hold, to be saved with the model
    _seed: int
    _table_checksum: int | None  # of the rows that the fit began with
    _has_gone_on: bool  # with training, and so may have seen other rows too
    _device: str  # where the fitted model lies
    _is_in_callback = False

    def _choose_encoding(self, cells: Source) -> Encoding:
        raise NotImplementedError

    def _choose_encoding_of_0_3(self, cells: Source) -> Encoding:
        """The units that the weights in a checkpoint of that release belong to."""
        return self._choose_encoding(cells)

    def _learn_targets(self, y: Any, n_rows: int, weights: Array | None) -> Array | None:
        """Note the classes or the scale of the targets of a new fit. Gives the weights that the rows then have."""
        return weights

    def _targets(self, y: Any, n_rows: int) -> Rows | None:
        return None

    def _train(self, task: Task, callbacks: Callbacks) -> None:
        raise NotImplementedError

    def _check_settings(self) -> None:
        arguments.check_settings(self.get_params(deep=False))

    @explains_memory
    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        X_val: Any = None,
        y_val: Any = None,
        X_unlabeled: Any = None,
        groups: Any = None,
        checkpoint: PathLike | None = None,
        callback: Callback = None,
        streaming: bool = False,
    ) -> Self:
        """Check the arguments, encode the table and train. A failure leaves the estimator as it was."""
        with self._unchanged_on_failure():
            self._check_settings()
            backend, settings = backend_for(self.device), self.get_params(deep=False)
            if not (callable(callback) or isinstance(callback, Callbacks | None)):
                raise ValueError(f"callback must be a function that takes a record of history_, not {callback!r}.")
            goes_on = (streaming or settings.get("warm_start")) and self.__sklearn_is_fitted__()
            cells = whole = self._read(X, self._ready().encoding_.form) if goes_on else self._read_first(X)
            weights = arguments.checked_weights(sample_weight, len(cells))
            if goes_on:
                self.encoding_, self._has_gone_on = self.encoding_.widened(cells), True
            else:
                weights = self._learn_targets(y, len(cells), weights)
                if X_unlabeled is not None:
                    more = self._read(X_unlabeled, cells.form, learn_labels=True)
                    cells.form.labels, whole = more.form.labels, Source(cells.form, *cells.parts, *more.parts)
                self._begin(X.encoding if isinstance(X, Rows) else self._new_encoding(whole, weights, checkpoint))
                self._table_checksum = cells.unordered_checksum()
            rows, watched = Rows(cells, self.encoding_, self._targets(y, len(cells))), None
            rows.check_ranks_agree()
            if X_val is not None:
                given = self.as_rows(X_val).source
                watched = Loader(backend, Rows(given, self.encoding_, self._targets(y_val, len(given))))
            data = Data(Loader(backend, rows, weights, once=streaming or settings.get("n_iter") == 0), watched)
            task = Task(data, settings, self._seed, numbered_groups(groups, len(rows)), whole, streaming)

            if isinstance(callback, Callbacks):  # those of an estimator that this one is a part of
                self._train(task, callback)
                return self

            def train(on_record: OnRecord | None) -> None:
                with saving.checkpoint_of(self, checkpoint, task) as kept, progress_bars(self._is_verbose) as progress:
                    self._train(task._replace(seed=self._seed), Callbacks(on_record, progress, kept))

            self._with_sklearn_callbacks(train, callback and functools.partial(self._call_back, callback), X, y)
        return self

    def _call_back(self, callback: OnRecord, record: Record) -> object:
        self._is_in_callback = True
        try:
            return callback(record)
        finally:
            del self._is_in_callback

    @property
    def _is_verbose(self) -> bool:
        return any(name.endswith("verbose") and value for name, value in self.get_params().items())

    @blas.on_one_thread()
    def _new_encoding(self, cells: Source, weights: Array | None, checkpoint: PathLike | None) -> Encoding:
        choose = self._choose_encoding_of_0_3 if migrations.was_begun_by_0_3(checkpoint) else self._choose_encoding
        encoding = choose(cells.counted(with_unlabeled(weights, len(cells))))
        if names := ", ".join(map(cells.form.name, encoding.empty_columns)):
            warnings.warn(f"There is no value to learn from in {names:.300}, which will stay empty.", stacklevel=5)
        if self._is_verbose:
            say(describe_columns(encoding))
        return encoding

    def as_rows(self, X: Any) -> Rows:
        """X as the network sees it. Any method takes the result in place of X, and `fit` then keeps its units."""
        rows = Rows(self._read(X, self._ready().encoding_.form), self.encoding_)
        if not isinstance(X, Rows):
            self.encoding_.warn_of_new_numbers(rows.source)
        return rows

    def was_fitted_on(self, X: Any) -> bool | None:
        """Whether X is the whole table that `fit` was given, by a checksum; or None if the model cannot tell.

        Up to 2²¹ cells, the rows may be in any order.
        """
        if self.as_rows(X).source.unordered_checksum() == self._table_checksum:
            return True
        return None if self._table_checksum is None or self._has_gone_on else False

    def save(self, path: PathLike) -> None:
        """Write one file for `beliefnet.load`. A file that is there stays whole until the new one is."""
        check_is_fitted(self)
        saving.save(self, path)

    @property
    def visible_(self) -> list[str]:
        """The kind of unit that each column got."""
        check_is_fitted(self)
        return self.encoding_.kinds()

    @property
    def columns_(self) -> list[Any] | None:
        """The names of the training frame's columns, whatever their type."""
        check_is_fitted(self)
        return copy.copy(self.encoding_.form.names)

    @property
    def labels_(self) -> dict[int, list[Any]]:
        """The labels of each text column, by its position."""
        check_is_fitted(self)
        return {column: list(labels) for column, labels in self.encoding_.form.labels.items()}

    @property
    def unit_columns_(self) -> Array:
        """The column behind each visible unit. Where all are bits, the units are the columns in order."""
        return self._ready().encoding_.unit_columns.copy()

    def __sklearn_is_fitted__(self) -> bool:
        if self._is_in_callback:
            raise RuntimeError(
                "A model cannot be used inside its own callback, since its fit is not over. Use the record's figures "
                'and its network; to follow a score, use monitor="likelihood" or scikit-learn\'s ScoringMonitor.'
            )
        return "encoding_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.sparse = inputs.allow_nan = inputs.string = inputs.categorical = True
        return tags

    def _ready(self) -> Self:
        """The estimator, checked to be fitted and moved to the device that is asked for."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if self._device != self.device:
            with self._unchanged_on_failure():
                self._restore(self._state())
        return self

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn inspects the signature at every call, which takes longer than a step of `partial_fit`."""
        return super()._get_param_names()

    def _state(self) -> Tree:
        """All that fitting made, for `storage.write`."""
        seed = str(self._seed)  # JSON readers round integers this large
        table = {"table": self._table_checksum, "has_gone_on": self._has_gone_on}
        return {"encoding": self.encoding_.tree(), "seed": seed, "notes": self.notes_, **table}

    def _restore(self, state: Tree) -> None:
        """The inverse of `_state`, on this estimator's device."""
        self._begin(Encoding.from_tree(state["encoding"]), int(state["seed"]))
        self.notes_ = dict(state.get("notes", {}))  # not in format 1
        self._table_checksum, self._has_gone_on = state.get("table"), bool(state.get("has_gone_on"))

    def _forget(self) -> None:
        """Drop all that was worked out from the weights."""

    def _read_first(self, X: Any) -> Source:
        """Forget any earlier fit, and note the columns of this one."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        if isinstance(X, Rows):
            return X.source
        cells = intake.read(X)
        self._check_columns(X if cells.form.names else cells.parts[0], reset=True)
        return cells

    def _read(self, X: Any, form: Form, *, learn_labels: bool = False) -> Source:
        if isinstance(X, Rows):
            if X.encoding.form != form or X.source.n_columns != self.n_features_in_:
                raise ValueError("These rows come from a model with other columns or labels. Pass the table itself.")
            return X.source
        X = self._by_site(X, form)
        is_frame = intake.library_of(X) != "numpy"
        if is_frame and list(X.columns) != form.names:  # first, or a column out of place would be blamed for its values
            self._check_columns(X, reset=False)
        cells = intake.read(X, form, learn_labels=learn_labels)
        if not is_frame and (form.names or cells.n_columns != self.n_features_in_):
            self._check_columns(cells.parts[0], reset=False)
        return cells

    def _by_site(self, X: Any, form: Form) -> Any:
        """A model whose every column holds letters also takes each row as one string."""
        if len(form.labels) < max(self.n_features_in_, 2) or not alphabets.are_sequences(table := intake.as_array(X)):
            return X
        letters = set().union(*form.labels.values())
        if any(len(str(letter)) != 1 for letter in letters):
            return X
        sites = alphabets.split_sequences(list(table), alphabets.alphabet_of(letters))
        return alphabets.named_sites(sites, self.n_features_in_, form.names)

    def _check_columns(self, table: Any, *, reset: bool) -> None:
        if intake.library_of(table) == "polars":  # scikit-learn finds the names in its frames only from 1.9 on
            import pandas as pd

            table = pd.DataFrame(columns=table.columns)
        validate_data(self, table, reset=reset, skip_check_array=True)

    def _begin(self, encoding: Encoding, seed: int | None = None) -> None:
        self.encoding_, self._device, self.n_features_in_ = encoding, self.device, encoding.n_columns
        self.notes_, self._table_checksum, self._has_gone_on = {}, None, False
        if (names := encoding.form.names) and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object).reshape(self.n_features_in_)
        self._reseed(current_ranks().gather(self._next_seed(self.random_state))[0] if seed is None else seed)

    def _reseed(self, seed: int) -> None:
        self._seed = seed
        self.__dict__.pop("random_state_", None)

    @cached
    def random_state_(self) -> np.random.RandomState:
        """The generator is made when first wanted, since that takes as long as loading a small model."""
        return np.random.RandomState(self._seed >> 32)

    def _next_seed(self, random_state: Any = None) -> int:
        """A seed. Successive ones differ, and repeat from run to run only if something was seeded."""
        if random_state is None and self.random_state is not None:
            random_state = self.random_state_
        rng = random_state if isinstance(random_state, np.random.Generator) else check_random_state(random_state)
        return int.from_bytes(rng.bytes(8), "little")

    @contextmanager
    def _unchanged_on_failure(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            self._forget()  # a warm start changes the weights in place, and keeps its steps
            raise
