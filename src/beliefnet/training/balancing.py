"""The last step for an RBM whose chains needed tempering: give each cluster its share.

Every weight bears on the odds between clusters, so one small step of them all can move those odds by several nats,
faster than any chain can follow. Here the weights rest. Newton steps on the visible bias alone match the model's
means to the data's along the data's principal directions, which are those in which clusters differ.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.utils.extmath import randomized_svd

from beliefnet.backends.primitives import Array, Noise
from beliefnet.backends.randomness import systematic_picks
from beliefnet.ranks import current_ranks
from beliefnet.training.chains import Chains

N_DIRECTIONS = 16
N_STEPS, EXCHANGES_IN_A_STEP = 80, 20
GAIN = 0.3
MOST_KEPT = 4096
TILT_PENALTY = 0.01
RIDGE = 0.25  # the variance of a fair bit: along a narrower direction the data says too little


def balance(chains: Chains, data: Array, noise: Noise, rng: np.random.Generator) -> None:
    """`data` is NumPy's array of the RBM's visible states for some rows. Leaves the RBM with a reservoir."""
    rbm, backend, ladder, average = chains.rbm, chains.rbm.up.backend, chains.ladder, current_ranks().average
    assert ladder is not None
    means = data.mean(axis=0, dtype=np.float32)
    _, spreads, directions = randomized_svd(data - means, min(N_DIRECTIONS, *data.shape), random_state=0)
    whitening = directions / np.sqrt(spreads[:, None] ** 2 / len(data) + RIDGE)

    def exchanges(noise: Noise) -> list[Array]:
        seen = [ladder.exchange(rbm, chains.hidden, noise) for _ in range(EXCHANGES_IN_A_STEP // ladder.period)]
        return [backend.xp.concat(seen).mean(axis=0, dtype=backend.xp.float32)]

    run, kept = backend.replayed(exchanges), []
    for step in range(N_STEPS):
        (seen,) = run(noise)
        if average:
            average(seen)
        gap = np.clip(np.einsum("du,u->d", whitening, means - backend.numpy(seen)), -1, 1)
        gain = GAIN * min(1, 2 * (1 - step / N_STEPS)) ** 2
        rbm.down.bias[...] += backend.array(np.einsum("d,du->u", gain * gap, whitening).astype(np.float32))
        if step >= N_STEPS // 2:
            visible = backend.numpy(rbm.down.draw(chains.hidden, noise))
            kept.append((backend.numpy(chains.hidden).copy(), np.einsum("du,ru->rd", whitening, visible - means)))

    # The chains' shares are still a little off. Reweighting them is the same as one more step, and needs no mixing.
    hidden, features = (current_ranks().join(np.concat(arrays)) for arrays in zip(*kept, strict=True))
    tilt = minimize(lambda t: logsumexp(features @ t) + TILT_PENALTY * t @ t, np.zeros(len(whitening))).x
    rbm.down.bias[...] += backend.array(np.einsum("d,du->u", tilt, whitening).astype(np.float32))
    rbm.reservoir = backend.array(hidden[systematic_picks(features @ tilt, rng, min(len(hidden), MOST_KEPT))])
