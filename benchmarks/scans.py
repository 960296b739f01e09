"""The same jobs as minimal JAX `scan` loops in float32, with the data on the device before the clock starts."""

import jax
import jax.numpy as jnp
from peers import BATCH, helmholtz_parameters, wake_sleep_gradients


def bernoulli(key, mean, shape=None):
    return (jax.random.uniform(key, shape or mean.shape) < mean).astype(jnp.float32)


def scanned(step, state, inputs, generator, unroll, n_repeats=1):
    """`step(state, key, input)` gives the next state."""

    @jax.jit
    def scan(state, inputs):
        keys = jax.random.split(jax.random.key(0, impl=generator), len(inputs))
        return jax.lax.scan(lambda state, pair: (step(state, *pair), None), state, (keys, inputs), unroll=unroll)[0]

    def run():
        result = state
        for _ in range(n_repeats):
            result = scan(result, inputs)
        return jax.block_until_ready(result)

    return run


def rbm_parameters(model):
    return tuple(jnp.asarray(array) for array in (*model.weights_, *model.biases_))


def batches_of(rows):
    return jnp.asarray(rows, jnp.float32).reshape(-1, BATCH, rows.shape[1])


def pcd(model, rows, n_epochs, generator, unroll=1, rate=0.01):
    def step(state, key, data):
        (w, b, c), hidden = state
        down, up = jax.random.split(key)
        visible = bernoulli(down, jax.nn.sigmoid(hidden @ w.T + b))
        positive, negative = jax.nn.sigmoid(data @ w + c), jax.nn.sigmoid(visible @ w + c)
        slopes = data.T @ positive - visible.T @ negative, (data - visible).sum(0), (positive - negative).sum(0)
        return tuple(p + rate / BATCH * slope for p, slope in zip((w, b, c), slopes, strict=True)), bernoulli(
            up, negative
        )

    state = rbm_parameters(model), jnp.zeros((BATCH, model.n_components))
    return scanned(step, state, batches_of(rows), generator, unroll, n_epochs)


def gibbs(model, start, n_sweeps, generator, unroll=1):
    def step(state, key, _):
        (w, b, c), visible = state
        up, down = jax.random.split(key)
        return state[0], bernoulli(down, jax.nn.sigmoid(bernoulli(up, jax.nn.sigmoid(visible @ w + c)) @ w.T + b))

    return scanned(
        step, (rbm_parameters(model), jnp.asarray(start, jnp.float32)), jnp.zeros(n_sweeps), generator, unroll
    )


def ais(model, n_chains, n_temperatures, generator, unroll=1):
    def step(state, key, beta):
        (w, b, c), visible, log_weights = state
        up, down = jax.random.split(key)
        field = visible @ w + c
        log_weights += (jax.nn.softplus(beta * field) - jax.nn.softplus((beta - 1 / n_temperatures) * field)).sum(1)
        hidden = bernoulli(up, jax.nn.sigmoid(beta * field))
        return state[0], bernoulli(down, jax.nn.sigmoid(beta * (hidden @ w.T) + b)), log_weights

    state = rbm_parameters(model), jnp.zeros((n_chains, model.n_features_in_)), jnp.zeros(n_chains)
    return scanned(step, state, jnp.linspace(0, 1, n_temperatures + 1)[1:], generator, unroll)


def wake_sleep(model, rows, n_particles, rate, generator, unroll=1, n_epochs=1):
    def step(state, key, batch):
        parameters, first, second, count = state
        keys = list(jax.random.split(key, len(parameters)))
        gradients = wake_sleep_gradients(
            jax.nn, parameters, batch, n_particles, lambda *mean: bernoulli(keys.pop(), *mean)
        )
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, gradients)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, gradients)
        size = rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        parameters = jax.tree.map(lambda p, m, v: p + size * m / (jnp.sqrt(v) + 1e-8), parameters, first, second)
        return parameters, first, second, count + 1

    parameters = [jnp.asarray(array) for array in helmholtz_parameters(model)]
    zeros = jax.tree.map(jnp.zeros_like, parameters)
    return scanned(step, (parameters, zeros, zeros, jnp.float32(1)), batches_of(rows), generator, unroll, n_epochs)


def importance(model, rows, n_particles, generator, unroll=1):
    def log_probability(field, states):
        return (states * field - jax.nn.softplus(field)).sum(-1)

    def step(state, key, batch):
        (prior, *rest), total = state
        layers = list(zip(rest[::2], rest[1::2], strict=True))
        down, up = layers[: len(layers) // 2], layers[len(layers) // 2 :]
        below, log_weights = batch[:, None, :], 0
        for own, (r, c), (w, b) in zip(jax.random.split(key, len(up)), up, down, strict=True):
            field = below @ r + c
            above = bernoulli(own, jax.nn.sigmoid(field), (len(batch), n_particles, len(c)))
            below, log_weights = (
                above,
                log_weights + log_probability(above @ w + b, below) - log_probability(field, above),
            )
        return state[0], total + jax.nn.logsumexp(log_weights + log_probability(prior, below), 1).sum()

    parameters = [jnp.asarray(array) for array in helmholtz_parameters(model)]
    return scanned(step, (parameters, jnp.float32(0)), batches_of(rows), generator, unroll)
