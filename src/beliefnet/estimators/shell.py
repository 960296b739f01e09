"""What every estimator does around its model: read tables, keep seeds, change device, fail cleanly and save."""

import copy
import functools
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from beliefnet import storage
from beliefnet.backends.caching import cached
from beliefnet.backends.ranks import current_ranks
from beliefnet.tables import intake, source
from beliefnet.tables.choice import choose_encoding
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.rows import Rows
from beliefnet.version import __version__

Method = TypeVar("Method", bound=Callable[..., Any])

ROWS_TO_COMPARE = 256


def explains_memory(method: Method) -> Method:
    """Turns a GPU's running out of memory into an error that names the settings to lower."""

    @functools.wraps(method)
    def guarded(self: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return method(self, *arguments, **options)
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
            cause = str(error).split(". GPU")[0].splitlines()[0]
        names = "batch_size", "n_particles", "n_components", "hidden_layer_sizes"
        settings = [name for name in names if hasattr(self, name)] if "fit" in method.__name__ else []
        cure = ", ".join(settings) or "n_chains or n_particles, or pass fewer rows at a time"
        # Raised out here, so that no traceback keeps the failed call's tensors alive.
        raise MemoryError(f"The GPU ran out of memory in {method.__name__} ({cause}). Lower {cure}.")

    return guarded  # type: ignore[return-value]


class Shell(BaseEstimator):
    by_name: ClassVar[dict[str, type["Shell"]]] = {}  # the estimators that a file may name

    _encoding: Encoding
    notes_: dict[str, Any]  # anything that JSON can hold, to be saved with the model
    _seed: int
    _device: str  # where the fitted model lies
    device: str
    random_state: Any
    verbose: int

    def __init_subclass__(cls, name_in_files: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if name_in_files:
            cls._name_in_files, Shell.by_name[name_in_files] = name_in_files, cls

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn inspects the signature at every call, which takes longer than a step of `partial_fit`."""
        return super()._get_param_names()

    def _state(self) -> dict[str, Any]:
        """All that fitting made, as a tree for `storage.write`."""
        seed = str(self._seed)  # JSON readers round integers this large
        return {"encoding": self._encoding.tree(), "seed": seed, "notes": self.notes_}

    def _restore(self, state: dict[str, Any]) -> None:
        """The inverse of `_state`, on this estimator's device."""
        self._begin(Encoding.from_tree(state["encoding"]), int(state["seed"]))
        self.notes_ = dict(state.get("notes", {}))  # not in format 1
        if (names := self._encoding.form.names) and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object).reshape(self.n_features_in_)

    def save(self, path: storage.PathLike) -> None:
        """Write one file for `beliefnet.load`. A file that is there stays whole until the new one is."""
        check_is_fitted(self)
        ranks = current_ranks()
        if ranks.rank == 0:
            storage.write(path, {"written_by": __version__, **self._tree()})
        ranks.gather(None)  # so that any rank may load it next

    def _tree(self, *, with_state: bool = True) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in self._get_param_names() if name != "device"}
        if not isinstance(settings.get("random_state"), int | np.integer | None):
            settings["random_state"] = None
        inner = {name: getattr(value, "estimator", value) for name, value in settings.items()}  # it may be frozen
        return {
            "estimator": self._name_in_files,
            "settings": {name: value for name, value in settings.items() if not isinstance(inner[name], Shell)},
            "estimators": {name: value._tree() for name, value in inner.items() if isinstance(value, Shell)},
            "state": self._state() if with_state and self.__sklearn_is_fitted__() else None,
        }

    @staticmethod
    def _from_tree(tree: dict[str, Any], device: str) -> Any:
        kind = Shell.by_name[tree["estimator"]]
        inner = {name: Shell._from_tree(value, device) for name, value in tree["estimators"].items()}
        model = kind(**tree["settings"], **inner, **({"device": device} if "device" in kind._get_param_names() else {}))
        if tree["state"] is not None:
            model._restore(tree["state"])
        return model

    @property
    def visible_(self) -> list[str]:
        """The kind of unit that each column got."""
        check_is_fitted(self)
        return self._encoding.kinds()

    @property
    def columns_(self) -> list[Any] | None:
        """The names of the training frame's columns, whatever their type."""
        check_is_fitted(self)
        return copy.copy(self._encoding.form.names)

    @property
    def labels_(self) -> dict[int, list[Any]]:
        """Those of each text column, by its position."""
        check_is_fitted(self)
        return copy.deepcopy(self._encoding.form.labels)

    def __sklearn_is_fitted__(self) -> bool:
        return "_encoding" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.sparse = inputs.allow_nan = inputs.string = inputs.categorical = True
        return tags

    def _ready(self) -> Self:
        """Fitted, and on the device that is asked for."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if self._device != self.device:
            with self._unchanged_on_failure():
                self._restore(self._state())
        return self

    def _read_first(self, X: Any) -> source.Source:
        """Forget any earlier fit, and note the columns of this one."""
        for name in [name for name in vars(self) if name.endswith("_") or name == "_encoding"]:
            delattr(self, name)
        cells = intake.read(X)
        self._check_columns(X if cells.form.names else cells.parts[0], reset=True)
        return cells

    def _read(self, X: Any, form: source.Form, **options: Any) -> source.Source:
        is_frame = intake.library_of(X) != "numpy"
        if is_frame and list(X.columns) != form.names:  # first, or a column out of place would be blamed for its values
            self._check_columns(X, reset=False)
        cells = intake.read(X, form, **options)
        if not is_frame and (form.names or cells.n_columns != self.n_features_in_):
            self._check_columns(cells.parts[0], reset=False)
        return cells

    def _check_columns(self, table: Any, *, reset: bool) -> None:
        if intake.library_of(table) == "polars":  # scikit-learn finds the names in its frames only from 1.9 on
            import pandas as pd

            table = pd.DataFrame(columns=table.columns)
        validate_data(self, table, reset=reset, skip_check_array=True)

    def _rows(self, X: Any) -> Rows:
        rows = Rows(self._read(X, self._ready()._encoding.form), self._encoding)
        self._encoding.warn_of_new_numbers(rows.source)
        return rows

    def _choose_units(self, cells: source.Source, visible: Any, weights: Any, *, for_prediction: bool = False) -> None:
        self._begin(choose_encoding(cells.counted(weights), visible, for_prediction=for_prediction))
        if names := ", ".join(map(cells.form.name, self._encoding.empty_columns)):
            warnings.warn(f"There is no value to learn from in {names:.300}, which will stay empty.", stacklevel=2)

    def _begin(self, encoding: Encoding, seed: int | None = None) -> None:
        self._encoding, self._device, self.n_features_in_ = encoding, self.device, encoding.n_columns
        self.notes_ = {}
        self._reseed(current_ranks().gather(self._next_seed(self.random_state))[0] if seed is None else seed)

    def _reseed(self, seed: int) -> None:
        self._seed = seed
        self.__dict__.pop("random_state_", None)

    @cached
    def random_state_(self) -> np.random.RandomState:
        """Made when it is first wanted, since that takes as long as loading a small model."""
        return np.random.RandomState(self._seed >> 32)

    def _next_seed(self, random_state: Any = None) -> int:
        """Successive calls differ, and repeat from run to run only if something was seeded."""
        if random_state is None and self.random_state is not None:
            random_state = self.random_state_
        rng = random_state if isinstance(random_state, np.random.Generator) else check_random_state(random_state)
        return int.from_bytes(rng.bytes(8), "little")

    def _check_ranks_agree(self, rows: Rows, *plan: Any) -> None:
        if (ranks := current_ranks()).size > 1:
            cells = np.asarray(rows.source.spaced(ROWS_TO_COMPARE), np.float64)
            ranks.check_same("rows", (len(rows), zlib.crc32(cells.tobytes())))
            ranks.check_same("settings", plan)

    @contextmanager
    def _unchanged_on_failure(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
