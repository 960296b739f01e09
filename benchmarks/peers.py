"""The same jobs in other libraries, in float32, each written the fastest way that we know."""

from itertools import pairwise
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import torch
from rbms.bernoulli_bernoulli.classes import BBRBM
from rbms.partition_function.ais import compute_partition_function_ais
from sklearn.neural_network import BernoulliRBM

BATCH = 100
torch.set_grad_enabled(False)
torch.set_flush_denormal(True)


def sklearn_gibbs(model, start, n_sweeps):
    peer = BernoulliRBM(random_state=0)
    peer.components_ = np.asfortranarray(model.components_)
    peer.intercept_visible_, peer.intercept_hidden_ = model.biases_

    def run():
        visible = start
        for _ in range(n_sweeps):
            visible = peer.gibbs(visible.astype(np.float32))

    return run


def as_rbms(model):
    return BBRBM(*(torch.tensor(array) for array in (*model.weights_, *model.biases_)))


def rbms_gibbs(model, start, n_sweeps):
    peer = as_rbms(model)
    chains = peer.init_chains(len(start), start_v=torch.tensor(start))
    return lambda: peer.sample_state(chains, n_sweeps)


def rbms_ais(model, n_chains, n_temperatures):
    peer = as_rbms(model)
    return lambda: compute_partition_function_ais(n_chains, n_temperatures + 1, peer)


def sklearn_fit(rows, n_epochs, rate):
    peer = BernoulliRBM(500, batch_size=BATCH, learning_rate=rate, n_iter=n_epochs, random_state=0).fit(rows)
    return [peer.components_.T], [peer.intercept_visible_, peer.intercept_hidden_]


def rbms_fit(rows, n_epochs, rate):
    """Centred PCD-1 through its own methods. Its train() would also write to disk at each update."""
    rows = torch.from_numpy(rows)
    peer = BBRBM.init_parameters(500, SimpleNamespace(data=rows), "cpu", torch.float32)
    peer.init_grad()
    chains, optimizer = peer.init_chains(BATCH), torch.optim.SGD(peer.parameters(), rate, maximize=True)
    for _ in range(n_epochs):
        for indices in torch.randperm(len(rows)).split(BATCH):
            chains = peer.sample_state(chains, 1)
            peer.compute_gradient(peer.init_chains(BATCH, start_v=rows[indices]), chains)
            optimizer.step()
    return [peer.weight_matrix.numpy()], [peer.vbias.numpy(), peer.hbias.numpy()]


def wake_sleep_gradients(ops, parameters, rows, n_particles, draw):
    """The delta rules by hand, for either library. A row's particles share its first field."""
    prior, *rest = parameters
    layers = list(zip(rest[::2], rest[1::2], strict=True))
    down, up = layers[: len(layers) // 2], layers[len(layers) // 2 :]

    states, q_fields = [rows[:, None, :]], []
    for weights, bias in up:
        q_fields.append(states[-1] @ weights + bias)
        states.append(draw(ops.sigmoid(q_fields[-1]), (len(rows), n_particles, len(bias))))
    p_fields = [above @ weights + bias for above, (weights, bias) in zip(states[1:], down, strict=True)] + [prior]

    def log_probability(fields, targets):
        return sum((s * f - ops.softplus(f)).sum(-1) for f, s in zip(fields, targets, strict=True))

    def delta_rule(inputs, errors):
        if inputs.shape[1] < errors.shape[1]:
            errors = errors.sum(1)
        inputs, errors = inputs.reshape(-1, inputs.shape[-1]), errors.reshape(-1, errors.shape[-1])
        return [inputs.T @ errors, errors.sum(0)]

    share = 1 / len(rows)
    if n_particles > 1:
        share *= ops.softmax(log_probability(p_fields, states) - log_probability(q_fields, states[1:]), 1)[..., None]
    errors = [share * (s - ops.sigmoid(f)) for s, f in zip(states, p_fields, strict=True)]
    gradients = [errors[-1].sum((0, 1))]
    for above, error in zip(states[1:], errors, strict=False):
        gradients += delta_rule(above, error)

    dream = [draw(ops.sigmoid(prior), (len(rows), 1, len(prior)))]
    for weights, bias in reversed(down):
        dream.insert(0, draw(ops.sigmoid(dream[0] @ weights + bias), (len(rows), 1, len(bias))))
    for depth, ((below, above), (weights, bias)) in enumerate(zip(pairwise(dream), up, strict=True)):
        gradient = delta_rule(below, (above - ops.sigmoid(below @ weights + bias)) / len(rows))
        if n_particles > 1:
            awake = delta_rule(states[depth], share * (states[depth + 1] - ops.sigmoid(q_fields[depth])))
            gradient = [a + b for a, b in zip(gradient, awake, strict=True)]
        gradients += gradient
    return gradients


def helmholtz_parameters(model):
    down = zip((weights.T for weights in model.weights_), model.biases_, strict=False)
    up = zip(model.recognition_weights_, model.recognition_biases_, strict=True)
    return [np.array(array, order="C") for layer in (model.biases_[-1:], *down, *up) for array in layer]


def torch_wake_sleep(model, rows, n_particles, rate):
    parameters = [torch.from_numpy(array) for array in helmholtz_parameters(model)]
    optimizer = torch.optim.Adam(parameters, rate, maximize=True, fused=True)
    ops = SimpleNamespace(sigmoid=torch.sigmoid, softplus=torch.nn.functional.softplus, softmax=torch.softmax)

    def draw(mean, shape):
        return torch.rand(shape).lt_(mean)

    def run():
        for batch in torch.from_numpy(rows).split(BATCH):
            gradients = wake_sleep_gradients(ops, parameters, batch, n_particles, draw)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient
            optimizer.step()
        return parameters

    return run


def jax_wake_sleep(model, rows, n_particles, rate, generator):
    def step(state, batch):
        parameters, first, second, count, key = state
        key, *keys = jax.random.split(key, 1 + len(parameters))

        def draw(mean, shape):
            return (jax.random.uniform(keys.pop(), shape) < mean).astype(jnp.float32)

        gradients = wake_sleep_gradients(jax.nn, parameters, batch, n_particles, draw)
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, gradients)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, gradients)
        size = rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        parameters = jax.tree.map(lambda p, m, v: p + size * m / (jnp.sqrt(v) + 1e-8), parameters, first, second)
        return (parameters, first, second, count + 1, key), None

    parameters = [jnp.asarray(array) for array in helmholtz_parameters(model)]
    zeros, batches = jax.tree.map(jnp.zeros_like, parameters), jnp.asarray(rows).reshape(-1, BATCH, rows.shape[1])
    state = parameters, zeros, zeros, jnp.float32(1), jax.random.key(0, impl=generator)
    scan = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches)[0][0])
    return lambda: jax.block_until_ready(scan(state, batches))
