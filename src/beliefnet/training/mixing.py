"""When persistent chains count as stuck, so that tempering begins. The first rank decides."""

import numpy as np

from beliefnet.backends.primitives import Array, Noise
from beliefnet.ranks import current_ranks
from beliefnet.training.chains import Chains
from beliefnet.training.recipe import Stage

STEPS_BETWEEN_REVIEWS = 40
LAST_CHANGE = 0.7  # of a stage; chains that stick later do so because the weights have all but stopped
LONG_FIT = 2_000  # updates
STUCK = 0.6  # a correlation
RESTS = 40, 400  # in sweeps; chains that are merely slow get away in the second
ASTRAY, LUCK = 0.08, 4  # the first is a squared distance, over the data's total variance
LEAST_SPREAD = 1e-5  # with less variance than this, the hidden units have learned nothing to get stuck in


def review(chains: Chains, stage: Stage, n_steps: int, n_new_steps: int, share_done: float) -> bool:
    """Look after the chains between rounds. Says whether tempering has just begun, which changes what a step does.

    A review makes a GPU wait, so as training goes on they come only in pairs, further and further apart.
    """
    if not (stage.persistent and stage.tempering):
        return False
    number, since = divmod(n_steps, STEPS_BETWEEN_REVIEWS)
    spacing = 2 ** max(number.bit_length() - 3, 0)
    if (number and since >= n_new_steps) or number % spacing > 1:
        return False
    begins = chains.ladder is None and share_done < LAST_CHANGE
    if begins and stage.tempering == "auto":
        if number == 0 or (spacing > 2 and number % spacing == 0):
            chains.marks = None  # they are too new or too old to judge by
        begins = are_stuck(chains)
    if begins or chains.ladder:
        chains.temper()
    return begins


def are_stuck(chains: Chains) -> bool:
    """Whether each is near where it was at the last call, given how far apart they are."""
    rbm, backend = chains.rbm, chains.rbm.up.backend
    means = rbm.up.mean(rbm.down.mean(chains.hidden, exact=False), exact=False)
    earlier, now = chains.marks, means - means.mean(axis=0)
    chains.marks = now
    if earlier is None:
        return False
    kept, spread = backend.numpy(backend.xp.stack([(now * earlier).mean(), (now**2 + earlier**2).mean() / 2]))
    return current_ranks().gather(bool(spread > LEAST_SPREAD and kept > STUCK * spread))[0]


def freeze_at_rest(chains: Chains, n_sweeps: int, noise: Noise) -> bool:
    """For the end of a long fit: chains that only the changing weights kept moving come to rest with them."""
    are_stuck(chains)
    chains.advance(STEPS_BETWEEN_REVIEWS * n_sweeps, noise)
    return are_stuck(chains)


def have_misled(chains: Chains, data: Array, noise: Noise) -> bool:
    """For the end of a short fit: whether, with the weights at rest, copies of them freeze or drift far from the data.

    Weights that still change fast keep the chains moving, so that they never look stuck in training.
    """
    rbm, backend, n_chains = chains.rbm, chains.rbm.up.backend, len(chains.hidden)
    copies = Chains.start(rbm, rbm.down.draw(chains.hidden, noise, exact=False), noise)
    means, squares = (backend.numpy(backend.totals(x)) / len(x) for x in (data, data * data))
    allowed = (ASTRAY + LUCK / n_chains + LUCK / len(data)) * (1 + np.sum(squares - means**2))
    are_stuck(copies)
    for n_sweeps in RESTS:
        drifted = backend.numpy(backend.totals(copies.advance(n_sweeps, noise).states)) / n_chains
        if current_ranks().gather(bool(np.sum((drifted - means) ** 2) > allowed))[0]:
            return True
        if not are_stuck(copies):
            return False
    return True
