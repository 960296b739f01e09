"""A Bayesian network of named logistic units."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from graphlib import CycleError
from itertools import chain
from typing import Any, Self

import numpy as np

from beliefnet import limits
from beliefnet.backends import backend_for
from beliefnet.backends.primitives import Array
from beliefnet.estimators import arguments
from beliefnet.estimators.base import Callback, Estimator
from beliefnet.inference import queries
from beliefnet.inference.estimates import Estimate
from beliefnet.inference.temperature import FEWEST_CHAINS, GraphWalk, temper
from beliefnet.io.migrations import upgrade_graph
from beliefnet.io.storage import PathLike
from beliefnet.models import checks
from beliefnet.models.batch import Batch
from beliefnet.models.graph import Graph, levels_of
from beliefnet.selection.auto import Task
from beliefnet.selection.rules import graph_stage
from beliefnet.selection.settings import Auto
from beliefnet.tables.choice import choose_encoding
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.given import Given
from beliefnet.tables.intake import as_array, library_of
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Form, Source
from beliefnet.training import Callbacks, Record
from beliefnet.training.checks import count
from beliefnet.training.delta_rule import DeltaRule
from beliefnet.training.initialization import random_weights
from beliefnet.training.loop import Loop, count_epochs

MOST_UNITS = 2_000
STARTING_SPREAD = 0.1  # tells apart units that are never seen


@dataclass(repr=False, eq=False)
class BayesNet(Estimator):
    """Units that are on with probability sigmoid(bias + the weights of those parents that are on).

    Learn the weights with `fit`, or set them with `from_weights`.

    Parameters
    ----------
    parents : dict
        For each unit's name, the names of its parents. The links may not form a cycle. A unit that is named only as a
        parent has none. A frame's columns are matched by name, and an array's are in the order of `units_`.
    n_iter : int or "auto"
        Epochs of the delta rule.
    n_particles : int
        The ways in which a row with missing cells is completed at each step.
    weight_decay : float or "auto"
        "auto" is faint, and only keeps a weight finite where the rows have no exception to a rule.

    The other arguments are those of `RBM`.

    Attributes
    ----------
    units_ : list of str
    weights_ : dict
        For each unit, the weight of each parent.
    biases_ : dict
    history_ : list of dict
    n_iter_ : int
    """

    parents: Mapping[str, Sequence[str]]
    _: KW_ONLY
    n_iter: int | Auto = "auto"
    batch_size: int = 100
    learning_rate: float | Auto = "auto"
    weight_decay: float | Auto = "auto"
    n_particles: int = 100
    device: str = "cpu"
    random_state: Any = None
    verbose: int = 0

    @classmethod
    def from_weights(
        cls, weights: Mapping[str, Mapping[str, float]], biases: Mapping[str, float] | None = None, **settings: Any
    ) -> Self:
        """weights[unit][parent], and biases[unit], which are otherwise zero. `settings` go to the constructor."""
        biases = biases or {}
        if not isinstance(weights, Mapping) or not all(isinstance(each, Mapping) for each in weights.values()):
            raise ValueError('weights must give each unit\'s parents their weights, such as {"wet": {"rain": 4.0}}.')
        net = cls({name: list(weights.get(name, ())) for name in (*biases, *weights)}, **settings)
        names, links = _links(net.parents)
        matrix, places = np.zeros(links.shape), {name: place for place, name in enumerate(names)}
        for child, by_parent in weights.items():
            matrix[[places[parent] for parent in by_parent], places[child]] = list(by_parent.values())
        form = Form("pandas", ["uint8"] * len(names), names)
        net._begin(replace(Encoding.of_bits(np.full(len(names), 0.5)), form=form))
        net._adopt(links, matrix, np.array([biases.get(name, 0) for name in names], float), [])
        return net

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        checkpoint: PathLike | None = None,
        callback: Callback = None,
    ) -> Self:
        """Learn from columns of two values, or missing ones. The larger or later value is "on": 1, True, "yes"."""
        table = _by_name(X, _links(self.parents)[0])
        return self._fit(table, y, sample_weight, checkpoint=checkpoint, callback=callback)

    def _choose_encoding(self, cells: Source) -> Encoding:
        encoding = choose_encoding(cells)
        if other := [column for column, kind in enumerate(encoding.kinds()) if kind != "bernoulli"]:
            raise ValueError(f"{cells.form.title(other[0])} has more than two values, but a unit is either on or off.")
        return replace(encoding, empty_columns=[], ordered_columns=[])  # an empty column is a hidden unit

    def _train(self, task: Task, callbacks: Callbacks) -> None:
        loop, links, means = Loop(task.seed), _links(self.parents)[1], self.encoding_.means
        self._adopt(links, random_weights(loop.rng, links.shape, STARTING_SPREAD), np.log(means / (1 - means)), [])
        upgrade_graph(callbacks.checkpoint.unkeyed, self.graph_.levels)
        stage = graph_stage(task.settings, task.data.training.n_rows)
        self.history_ = loop.run(DeltaRule(self.graph_), stage, task.data, callbacks, lambda: self.graph_)

    def _as_if_fitted(self, record: Record) -> dict[str, Any]:
        return {}

    def query(
        self,
        event: str | Mapping[str, Any],
        given: Mapping[str, Any] | None = None,
        *,
        n_particles: int = queries.PARTICLES,
        allow_exact: bool = True,
        random_state: Any = None,
    ) -> Estimate:
        """P(event | given) as a `value` and its `standard_error`, which is zero where the answer is exact.

        The event is a unit's name, for its being on, or values for several units. The answer is exact if at most 20 of
        the units that bear on it are unknown, and otherwise comes from `n_particles` weighted samples.
        """
        self._ready()
        seed, n_particles = self._next_seed(random_state), count("n_particles", n_particles)
        if isinstance(event, str):
            is_named = np.arange(self.n_features_in_) == self.encoding_.form.position(event, self.n_features_in_)
            wanted = Batch(is_named.view(np.uint8), is_named)
        else:
            wanted = self._row(event)
        return queries.probability(self.graph_, wanted, self._row(given or {}), seed, n_particles, allow_exact)

    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Mapping[str, Any] | None = None,
        random_state: Any = None,
        temperature: float = 1.0,
    ) -> Any:
        """A frame of rows from p(x)^(1 / temperature), in which the `given` units keep their values."""
        self._ready()
        arguments.check_temperature("temperature", temperature)
        seed, n_samples = self._next_seed(random_state), count("n_samples", n_samples)
        limits.check_rows(n_samples, self.n_features_in_, are_bits=False)
        graph, row = self.graph_, self._row(given or {})
        states = queries.sample(graph, row, n_samples if temperature == 1 else max(n_samples, FEWEST_CHAINS), seed)
        if temperature != 1:
            assert row.known is not None
            walk, starts = GraphWalk(graph, row.known, seed), graph.backend.array(np.ascontiguousarray(states))
            states = graph.backend.numpy(temper(walk, starts, temperature))[:n_samples]
        return self.encoding_.table(self.encoding_.draw(states, np.random.default_rng(seed)))

    def as_rows(self, X: Any) -> Rows:
        """X as the network sees it. A frame's columns are matched by name."""
        return super().as_rows(X if isinstance(X, Rows) else _by_name(X, self.units_))

    def score_samples(self, X: Any) -> Array:
        """The log-likelihood of each row's known cells, in nats. It is exact if up to 12 others bear on them."""
        rows = self.as_rows(X)
        has_fractions = (np.any((block > 0) & (block < 1)) for _, block in rows.source.blocks())
        if self.encoding_.is_plain and not rows.source.extent.only_bits and any(has_fractions):
            raise ValueError("X holds a value between 0 and 1, but a unit is either on or off.")
        return rows.add_log_density(rows.map(self.graph_, lambda batch: queries.score(self.graph_, batch, self._seed)))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of the rows in nats."""
        scores = self.score_samples(X)
        return float(np.average(scores, weights=arguments.checked_weights(sample_weight, len(scores))))

    @property
    def n_iter_(self) -> int:
        return count_epochs(self._ready().history_)

    @property
    def units_(self) -> list[str]:
        return list(self._ready().encoding_.form.names or [])

    @property
    def weights_(self) -> dict[str, dict[str, float]]:
        names, (weights, _), links = self.units_, self.graph_.parameters(), self.graph_.links
        return {
            name: {names[j]: float(weights[j, k]) for j in np.flatnonzero(links[:, k])} for k, name in enumerate(names)
        }

    @property
    def biases_(self) -> dict[str, float]:
        return dict(zip(self.units_, self.graph_.parameters()[1].tolist(), strict=True))

    def _row(self, values: Mapping[str, Any]) -> Batch:
        cells = (given := Given(self.encoding_, values)).values
        if several := [column for column in given.ranges if np.isnan(cells[0, column])]:
            raise ValueError(
                f"{self.encoding_.form.title(several[0])} takes one value. To leave it free, leave it out."
            )
        states, known = self.encoding_.encode(cells).states[0], ~np.isnan(cells[0])
        if np.any(known & (states != cells[0]) & self.encoding_.is_plain) or not np.isin(states[known], (0, 1)).all():
            raise ValueError(f"A unit is either 0 or 1, unlike some in {values!r}.")
        return Batch((states * known).astype(np.uint8), known)

    def _adopt(self, links: Array, weights: Array, biases: Array, history: list[dict[str, Any]]) -> None:
        n_units = self.n_features_in_
        checks.check_arrays("weights", [links, weights, biases], [(n_units, n_units)] * 2 + [(n_units,)])
        self.graph_, self.history_ = Graph(backend_for(self.device), links.astype(bool), weights, biases), history

    def _state(self) -> dict[str, Any]:
        (weights, biases), links = self.graph_.parameters(), self.graph_.links
        return super()._state() | {"links": links, "weights": weights, "biases": biases, "history": self.history_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._adopt(state["links"], state["weights"], state["biases"], list(state["history"]))


def _links(parents: Any) -> tuple[list[str], Array]:
    """The units' names, and links[parent, child]."""
    lists = list(parents.values()) if isinstance(parents, Mapping) else []
    are_lists = bool(lists) and all(isinstance(each, list | tuple) for each in lists)
    if not (are_lists and all(isinstance(name, str) for name in chain(parents, *lists))):
        raise ValueError(
            f'parents must list the parents of each unit by name, such as {{"wet": ["rain"]}}, not {parents!r:.200}.'
        )
    places = {name: place for place, name in enumerate(dict.fromkeys(chain(parents, *lists)))}
    if len(places) > MOST_UNITS:
        raise ValueError(f"There are {len(places):,} units; the limit is {MOST_UNITS:,}.")
    names, links = list(places), np.zeros((len(places), len(places)), bool)
    links.put([places[parent] * len(names) + places[child] for child in parents for parent in parents[child]], True)
    try:
        levels_of(links)
    except CycleError as error:
        raise ValueError(f"The links form a cycle: {' → '.join(names[unit] for unit in error.args[1])}.") from None
    return names, links


def _by_name(X: Any, names: list[str]) -> Any:
    if library_of(X) != "numpy":
        if list(X.columns) == names:
            return X
        if absent := [name for name in names if name not in X.columns]:
            raise ValueError(f"X has no column {absent[0]!r}. For a unit that is never seen, add one that is all NaN.")
        return X[names]
    if np.ndim(X := as_array(X)) != 2 or X.shape[1] != len(names):
        raise ValueError(f"X must have a column for each of the units {names!r:.300}, but has shape {np.shape(X)}.")
    import pandas as pd

    return pd.DataFrame(X, columns=names).infer_objects()
