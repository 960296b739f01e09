"""What each view shows for the values of its sliders: a result in words, and pictures."""

from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from beliefnet import DBN, RBM, BayesNet, HelmholtzMachine, plots
from beliefnet.arrays import Array
from beliefnet.explorer import drawing
from beliefnet.inference.exact import states_numbered
from beliefnet.wording import plural

# The models are tiny, so plain NumPy answers sooner than a first run could compile its kernels.
SETTINGS: dict[str, Any] = {"device": "reference", "random_state": 0}
PAIRS, TRIPLES = states_numbered(np.arange(4), 2), states_numbered(np.arange(8), 3)[:, ::-1]
TRIPLE_NAMES = ["".join(map(str, state)) for state in TRIPLES]
_LEVEL_BARS = states_numbered(np.arange(16), 4)[:, :, None].repeat(4, axis=2)
BARS = np.concat([_LEVEL_BARS, _LEVEL_BARS.mT]).reshape(32, 16)  # equally likely; the blank and the full come twice
SOME_BARS = BARS[[5, 19, 8, 26, 22, 13, 17, 6, 3, 29, 10, 20]].reshape(3, 4, 16)
KNOWLEDGE = {"nothing": {}, "wet grass": {"wet grass": 1}, "wet grass, sprinkler on": {"wet grass": 1, "sprinkler": 1}}


class View(NamedTuple):
    result: str
    pictures: dict[str, Callable[..., object]]  # by their captions; each draws on an `ax`


def _blank(kind: Any, *sizes: int) -> Any:
    """A model with layers of these sizes, the visible one first."""
    return kind.from_parameters([np.ones(x) for x in pairwise(sizes)], [np.zeros(n) for n in sizes], **SETTINGS)


def _of_independent_units(chances: Array, states: Array) -> Array:
    """The probability of each state, for each row of the units' `chances` of being on."""
    return np.where(states, chances[:, None], 1 - chances[:, None]).prod(axis=2)


def _bits(shares: Array, log_probabilities: Array) -> float:
    """The mean cost of states that come in these shares."""
    return float(-shares @ log_probabilities / np.log(2))


def start() -> View:
    return View(
        "",
        {
            "A Helmholtz machine": partial(plots.diagram, _blank(HelmholtzMachine, 4, 3, 2)),
            "An RBM": partial(plots.diagram, _blank(RBM, 4, 3)),
            "A DBN": partial(plots.diagram, _blank(DBN, 4, 3, 2)),
        },
    )


def explaining_away(known: str, weight: float, bias: float) -> View:
    causes = "rain", "sprinkler"
    biases = dict.fromkeys(causes, logit(0.2)) | {"wet grass": bias}
    net = BayesNet.from_weights({"wet grass": dict.fromkeys(causes, weight)}, biases, **SETTINGS)
    so_far = list(KNOWLEDGE)[: list(KNOWLEDGE).index(known) + 1]
    rain = {name.replace(", ", ",\n"): net.query("rain", KNOWLEDGE[name]).value for name in so_far}
    sentences = "At first, the probability of rain is", "With wet grass, it is", "With the sprinkler on too, it is"
    inputs = {"neither is on": bias, "one is on": bias + weight, "both are on": bias + 2 * weight}
    return View(
        " ".join(map("{} {:.2f}.".format, sentences, rain.values())),
        {
            "The probability of rain, by what you know.": partial(drawing.bars, rain, "probability of rain", 1.05),
            "The network, with the weight of each link.": partial(plots.diagram, net),
            "The sigmoid. Each cause that is on adds w to the grass's input.": partial(drawing.sigmoid, inputs),
        },
    )


@cache
def bars_model(n_steps: int) -> HelmholtzMachine:
    """An epoch is one step here. The rate is constant, so a longer run passes through each shorter one."""
    rows = np.tile(BARS, (2, 1))
    rule: dict[str, Any] = {"batch_size": len(rows), "learning_rate": 0.03, "schedule": "constant", "weight_decay": 0}
    return HelmholtzMachine((10, 3), n_particles=1, n_iter=n_steps, pretrain=False, **rule, **SETTINGS).fit(rows)


def wake_and_sleep(n_steps: int) -> View:
    model, rows, (kinds, counts) = bars_model(n_steps), SOME_BARS[0], np.unique(BARS, axis=0, return_counts=True)
    redrawn = model.inverse_transform(model.recognize(rows, random_state=0)[0], 1)
    dreams, scores = model.sample(12, random_state=0).reshape(SOME_BARS.shape), model.score_samples(kinds)
    shares = counts / len(BARS)
    cost, best = _bits(shares, scores), _bits(shares, np.log(shares))
    costs = {"pixel\nby pixel": 16, "this\nnetwork": cost, "best\npossible": best}
    return View(
        f"After {plural(n_steps, 'step')} a picture costs {cost:.2f} bits, "
        f"and {np.exp(scores).sum():.1%} of all dreams are pictures of bars.",
        {
            "Sleep: twelve dreams. They should come to look like bars.": partial(drawing.images, dreams, []),
            "Wake: real pictures, and each redrawn from its guessed causes. Grey pixels are unsure.": partial(
                drawing.images, np.array([rows, redrawn]), ["real", "redrawn"]
            ),
            "The average cost of a real picture. Lower is better.": partial(drawing.bars, costs, "bits", 19),
        },
    )


def counting_links(*sizes: int) -> View:
    model = _blank(DBN, *filter(None, sizes))
    *directed, undirected = (matrix.size for matrix in model.weights_)
    products = " + ".join("{} \N{MULTIPLICATION SIGN} {}".format(*matrix.shape) for matrix in model.weights_)
    return View(
        f"It has {products} = {sum(directed) + undirected} links: {sum(directed)} directed, {undirected} undirected.",
        {"The orange links are the RBM. Blue arrows lead down to the data.": partial(plots.diagram, model)},
    )


def small_dbn() -> DBN:
    rng = np.random.default_rng(4)
    weights = [2 * rng.normal(size=size) for size in ((3, 3), (3, 2))]
    return DBN.from_parameters(weights, [np.zeros(n) for n in (3, 3, 2)], **SETTINGS)


def samples_settle(n_samples: int) -> View:
    model = small_dbn()
    exact, drawn = np.exp(model.score_samples(TRIPLES)), model.sample(n_samples, random_state=0)
    seen = _of_independent_units(drawn.astype(float), TRIPLES).mean(axis=0)
    error, typical = np.sqrt(np.mean((seen - exact) ** 2)), np.sqrt(np.mean(exact * (1 - exact)) / n_samples)
    both = {"exact": exact, "share of the samples": seen}
    return View(
        f"With {n_samples:,} samples, a share is typically off by {error:.4f}. The formula expects {typical:.4f}.",
        {
            "Each blue bar should approach the grey one beside it.": partial(
                drawing.side_by_side, TRIPLE_NAMES, both, "state of the visible units", top=0.7
            ),
            "The DBN that draws the samples.": partial(plots.diagram, model),
        },
    )


def first_rbm(size: float) -> RBM:
    """Of 2 x 2 pictures. Its hidden units respond to the upper half, to the lower half, and to the whole."""
    weights = size * np.array([[1, 0, 0.5], [1, 0, 0.5], [0, 1, 0.5], [0, 1, 0.5]])
    return RBM.from_parameters([weights], [np.full(4, -0.75 * size), np.array([-1, -1, -1.5]) * size], **SETTINGS)


def second_rbm(size: float) -> View:
    rows, shares = np.array([[1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 1]]), np.array([3, 2, 1]) / 6
    first = first_rbm(size)
    caused = shares @ _of_independent_units(first.transform(rows), TRIPLES)
    prior = RBM.from_parameters([first.weights_[0].T], first.biases_[::-1], **SETTINGS)  # the same RBM, upside down
    states = TRIPLES.repeat(np.rint(1000 * caused).astype(int), axis=0)
    second = RBM(4, n_iter=50, gibbs_steps=2, learning_rate=0.05, weight_decay=0, **SETTINGS).fit(states)
    before, after = prior.score_samples(TRIPLES), second.score_samples(TRIPLES)

    def beside(name: str, scores: Array) -> Callable[..., object]:
        both = {"caused": caused, name: np.exp(scores)}
        return partial(drawing.side_by_side, TRIPLE_NAMES, both, "hidden state h", top=0.9)

    return View(
        f"A hidden state costs {_bits(caused, before):.2f} bits under the first RBM's prior, "
        f"and {_bits(caused, after):.2f} bits under a second RBM.",
        {
            "The data: three pictures, and how often each comes.": partial(
                drawing.images, rows[:, None], ["half the time", "a third", "a sixth"]
            ),
            "Q(h), which the data cause, beside p(h), which the first RBM expects.": beside("prior", before),
            "The same Q(h), beside what a second RBM learns from it.": beside("second RBM", after),
        },
    )


def upward_pass(weight: float) -> View:
    """With the other cause off, the effect adds exactly half the weight to a cause's log-odds."""
    causes, bias = ["cause A", "cause B"], -3.0
    biases = dict.fromkeys(causes, bias) | {"effect": -weight / 2}
    net = BayesNet.from_weights({"effect": dict.fromkeys(causes, weight)}, biases, **SETTINGS)
    down, up = [np.full((1, 2), weight)], [np.full((1, 2), weight / 2)]
    machine = HelmholtzMachine.from_parameters(down, [[-weight / 2], [bias, bias]], up, [[bias, bias]], **SETTINGS)
    exact = np.array([net.query(dict(zip(causes, state, strict=True)), {"effect": 1}).value for state in PAIRS])
    upward = _of_independent_units(machine.transform([[1]]), PAIRS)[0]
    names, both = ["neither", "A alone", "B alone", "both"], {"posterior": exact, "upward pass": upward}
    return View(
        f"That both causes are on has a probability of {upward[-1]:.3f} by the upward pass, "
        f"and {exact[-1]:.3f} by the posterior.",
        {
            "The true answer in grey, and the quick one in blue.": partial(
                drawing.side_by_side, names, both, "causes that are on, given the effect", top=1
            ),
            "The network, with the weight of each link.": partial(plots.diagram, net),
        },
    )
