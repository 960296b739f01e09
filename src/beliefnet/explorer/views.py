"""What each view shows for the values of its controls: a picture, and a sentence with its figures."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from beliefnet import DBN, RBM, BayesNet, HelmholtzMachine, plots
from beliefnet.arrays import Array, Bits
from beliefnet.inference.exact import states_numbered
from beliefnet.plots.images import mosaic
from beliefnet.plots.style import BLUE, GREY, ORANGE, axes, legend_above

SIDE = 4
PAIRS, TRIPLES = (states_numbered(np.arange(2**n), n) for n in (2, 3))


class View(NamedTuple):
    figure: Figure
    text: str


def _figure(*widths: float, height: float = 3.3) -> tuple[Figure, list[Axes]]:
    figure = Figure((10, height), layout="constrained")
    figure.get_layout_engine().set(wspace=0.06)
    return figure, [axes(ax) for ax in figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]]


def _frequencies(rows: Array, states: Array) -> Array:
    return np.array([np.all(rows == state, axis=1).mean() for state in states])


def _side_by_side(ax: Axes, names: Sequence[str] | Bits, bars: dict[str, Any]) -> None:
    for (label, heights), shift, colour in zip(bars.items(), (-0.2, 0.2), (GREY, BLUE), strict=True):
        ax.bar(np.arange(len(heights)) + shift, heights, 0.4, color=colour, label=label)
    ax.set_xticks(range(len(names)), [name if isinstance(name, str) else "".join(map(str, name)) for name in names])
    legend_above(ax)


def _show_bits(ax: Axes, title: str, images: Array, names: Sequence[str] = ()) -> None:
    mosaic(ax, images, names, cmap="gray_r", vmin=0, vmax=1)
    ax.set_title(title)


def explaining_away(weight: float, bias: float, sees_sprinkler: bool) -> View:
    def net_with(strength: float) -> BayesNet:
        weights = {"sprinkler": {"rain": -1.0}, "wet grass": {"rain": strength, "sprinkler": strength}}
        return BayesNet.from_weights(weights, {"rain": -1.4, "sprinkler": -0.7, "wet grass": bias})

    (figure, (neuron, graph, bars)), net = _figure(1, 1, 1.3), net_with(weight)
    rain_alone, strengths = {"rain": 1, "sprinkler": 0}, np.linspace(-4, 12, 33)
    neuron.plot(strengths + bias, [net_with(x).query("wet grass", rain_alone).value for x in strengths], color=BLUE)
    neuron.plot(weight + bias, net.query("wet grass", rain_alone).value, "o", color=ORANGE, label="rain alone")
    neuron.set(xlabel="field of the grass: b + w", ylabel="P(wet grass)", ylim=(-0.03, 1.03))
    neuron.legend(frameon=False)
    plots.diagram(net, graph)
    known = {"nothing": {}, "wet grass": {"wet grass": 1}, "wet grass\nand sprinkler": {"wet grass": 1, "sprinkler": 1}}
    known = dict(list(known.items())[: 2 + sees_sprinkler])
    rain = [net.query("rain", given).value for given in known.values()]
    bars.bar_label(bars.bar(list(known), rain, color=[GREY, BLUE, ORANGE]), fmt="%.2f")
    bars.set(xlabel="what is known", ylabel="P(rain)", xlim=(-0.6, 2.6), ylim=(0, 1))
    then = f", and the sprinkler then takes it to {rain[2]:.2f}" if sees_sprinkler else ""
    return View(figure, f"Wet grass takes P(rain) from {rain[0]:.2f} to {rain[1]:.2f}{then}.")


def _bars(n_rows: int) -> Bits:
    """Pictures of bars that all lie one way."""
    rng = np.random.default_rng(0)
    images = np.repeat(rng.random((n_rows, SIDE, 1)) < 0.4, SIDE, axis=2)
    return np.where(rng.random((n_rows, 1, 1)) < 0.5, images, images.mT).reshape(n_rows, -1).astype(np.uint8)


@lru_cache(32)
def _after(n_steps: int) -> HelmholtzMachine:
    """An epoch is one step here. The rate is constant, so a longer run passes through each shorter one."""
    settings: dict[str, Any] = {"batch_size": 200, "learning_rate": 0.04, "schedule": "constant", "weight_decay": 0}
    model = HelmholtzMachine((16, 4), n_particles=1, n_iter=n_steps, pretrain=False, random_state=0, **settings)
    return model.fit(_bars(200))


def wake_and_sleep(n_steps: int) -> View:
    (figure, (wake, sleep, cost)), model, rows = _figure(1, 1, 1.1), _after(n_steps), _bars(200)
    causes, dreams = model.recognize(rows[:4], random_state=0)[0], model.sample(500, random_state=0)
    explained = np.array([rows[:4], causes, model.inverse_transform(causes, 1)])
    names = ["real row", "causes, by q", "p's prediction"]
    _show_bits(wake, "Wake: p learns from rows", explained.reshape(3, 4, SIDE, SIDE), names)
    _show_bits(sleep, "Sleep: q learns from dreams", dreams[:12].reshape(3, 4, SIDE, SIDE))
    plots.description_length(model, rows, cost)
    images = dreams.reshape(-1, SIDE, SIDE)
    are_bars = np.all(images == images[:, :1], axis=(1, 2)) | np.all(images == images[:, :, :1], axis=(1, 2))
    bits = model.description_length(rows, n_particles=10).total.mean()
    text = f"After {n_steps:,} steps a row costs {bits:.1f} bits, and {are_bars.mean():.0%} of dreams are bars."
    return View(figure, text)


def shape(n_visible: int, *hidden: int) -> View:
    figure, (ax,) = _figure(1, height=4)
    model = DBN([size for size in hidden if size], n_iter=0).fit(np.eye(n_visible))
    plots.diagram(model, ax)
    *directed, undirected = (matrix.size for matrix in model.weights_)
    n_biases = sum(map(len, model.biases_))
    return View(figure, f"{sum(directed):,} directed links, {undirected:,} undirected links and {n_biases} biases.")


def settling(n_samples: int) -> View:
    rng, (figure, (graph, bars)) = np.random.default_rng(4), _figure(1, 1.1)
    weights = [2 * rng.normal(size=size) for size in ((3, 3), (3, 2))]
    model = DBN.from_parameters(weights, [np.zeros(n) for n in (3, 3, 2)])
    exact, seen = np.exp(model.score_samples(TRIPLES)), _frequencies(model.sample(n_samples, random_state=0), TRIPLES)
    plots.diagram(model, graph)
    _side_by_side(bars, TRIPLES, {"exact probability": exact, "share of the samples": seen})
    bars.set_xlabel("visible state")
    return View(figure, f"With {n_samples:,} samples, the largest error is {np.abs(exact - seen).max():.3f}.")


def second_rbm(scale: float) -> View:
    """Its data are the first RBM's hidden states, and it must beat that RBM's own prior over them."""
    rows = np.repeat(np.array([[1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 1]], np.uint8), [3000, 2000, 1000], axis=0)
    weights = scale * np.array([[1, 0, 0.5], [1, 0, 0.5], [0, 1, 0.5], [0, 1, 0.5]])
    visible_bias, hidden_bias = np.full(4, -0.75 * scale), np.array([-1, -1, -1.5]) * scale
    hidden = DBN.from_parameters([weights], [visible_bias, hidden_bias]).recognize(rows, random_state=0)[0]
    prior = RBM.from_parameters([weights.T], [hidden_bias, visible_bias])
    second, (figure, (data, bars)) = RBM(4, n_iter=15, learning_rate=0.05, random_state=0).fit(hidden), _figure(1, 4)
    _show_bits(data, "The rows", rows[[0, 3000, 5000]].reshape(3, 1, 2, 2), ["half", "a third", "a sixth"])
    expected, caused = np.exp(prior.score_samples(TRIPLES)), _frequencies(hidden, TRIPLES)
    _side_by_side(bars, TRIPLES, {"first RBM's own prior": expected, "what the rows cause": caused})
    bars.set(xlabel="state of the first hidden layer", ylabel="probability")
    before, after = prior.score(hidden), second.score(hidden)
    text = f"These states score {before:.2f} nats under the first RBM's prior, and {after:.2f} under a second RBM."
    return View(figure, text)


def upward_pass(weight: float) -> View:
    causes, prior, (figure, (graph, bars)) = ["cause A", "cause B"], -3.0, _figure(1, 1.6)
    biases = {**dict.fromkeys(causes, prior), "effect": -weight / 2}
    net = BayesNet.from_weights({"effect": dict.fromkeys(causes, weight)}, biases)
    stack = HelmholtzMachine.from_parameters([[[weight, weight]]], [[-weight / 2], [prior, prior]])
    exact = [net.query(dict(zip(causes, state, strict=True)), {"effect": 1}).value for state in PAIRS]
    upward = _frequencies(stack.recognize(np.ones((20_000, 1)), random_state=0)[0], PAIRS)
    plots.diagram(net, graph)
    _side_by_side(bars, ["neither", "A alone", "B alone", "both"], {"exact posterior": exact, "upward pass": upward})
    bars.set(xlabel="the causes, once the effect is seen", ylabel="probability", ylim=(0, 1))
    means = stack.transform([[1]])[0, 0], net.query("cause A", {"effect": 1}).value
    text = "The upward pass gives cause A a probability of {:.2f}; the exact posterior, {:.2f}.".format(*means)
    return View(figure, text)
