"""Each tuned primitive against the reference, on awkward shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from beliefnet.backends import backend_for
from beliefnet.backends.primitives import Factors, Noise, Rule, Trainable
from beliefnet.backends.randomness import noise_by_content, seeded_noise, uniform

CPU, REFERENCE = backend_for("cpu"), backend_for("reference")
SHAPES = [(1, 1), (7, 33), (65, 1025), (128, 64), (3, 66_000), (66_000, 3)]
shapes = pytest.mark.parametrize("shape", SHAPES, ids=str)
row_shapes = pytest.mark.parametrize("shape", SHAPES[:-1], ids=str)
rng = np.random.default_rng


def normal(shape, scale=1.0, seed=0):
    return rng(seed).normal(0, scale, shape).astype(np.float32)


def bits(shape, seed=1):
    """Rows that range from all off to all on."""
    return (rng(seed).random(shape) < np.linspace(1, 0, shape[0])[:, None]).astype(np.uint8)


def both_fields(states, matrix, transposed, exact):
    bias = normal(matrix.shape[1 - transposed])
    return [
        backend.field(
            states, backend.weights(matrix, two_way=True), bias, transposed=transposed, exact=exact, scale=0.5
        )
        for backend in (CPU, REFERENCE)
    ]


@shapes
def test_weights_come_back_unchanged(shape):
    assert_array_equal(CPU.matrix(CPU.weights(normal(shape), two_way=False)), normal(shape))


@shapes
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("share", [np.uint8(1), np.float32(0.3)], ids=["bits", "fractions"])
def test_exact_field(shape, transposed, share):
    states = bits((51, shape[transposed])) * share
    assert_allclose(*both_fields(states, normal(shape, 0.1), transposed, exact=True), atol=2e-5, rtol=1e-5)


@shapes
@pytest.mark.parametrize("transposed", [False, True])
def test_rounded_field_is_within_its_bound(shape, transposed):
    states, matrix = bits((51, shape[transposed])), normal(shape, 0.1)
    step = CPU.weights(matrix, two_way=True).rounded.step
    error = np.abs(np.subtract(*both_fields(states, matrix, transposed, exact=False)))
    n_on = states.sum(axis=1, keepdims=True)
    assert step <= 1 / 128
    assert np.all(error <= 0.5 * n_on * step / 2 + 1e-6)
    assert np.all(error <= 0.5 * 6 * np.sqrt(n_on / 12) * step + 1e-6)


@pytest.mark.parametrize("n_inputs", [1, 31, 32, 33, 1000])
@pytest.mark.parametrize("weight", [-7.0, 1e-6, 0.0, 1.0, 1e6])
def test_equal_weights_all_on_do_not_overflow(n_inputs, weight):
    matrix = np.full((n_inputs, 2), weight, np.float32)
    assert_allclose(*both_fields(np.ones((1, n_inputs), np.uint8), matrix, False, exact=False), rtol=3e-3, atol=1e-6)


def test_rounded_weights_are_the_same_in_both_directions():
    weights = CPU.weights(normal((70, 150)), two_way=True)
    up, down = (
        CPU.field(np.eye(n, dtype=np.uint8), weights, np.zeros(m, np.float32), transposed=flip, exact=False)
        for n, m, flip in [(70, 150, False), (150, 70, True)]
    )
    assert_array_equal(up, down.T)


@row_shapes
@pytest.mark.parametrize("spread", [1, 10, 1e4])
def test_functions_of_a_field(shape, spread):
    field, states = normal(shape, spread), bits(shape)
    close = {"rtol": 1e-6, "atol": 1e-6 * shape[1] ** 0.5}
    assert_allclose(CPU.sigmoid(field), REFERENCE.sigmoid(field), rtol=1e-5, atol=1e-30)
    assert_allclose(CPU.softplus_sum(field, 0.3), REFERENCE.softplus_sum(field, 0.3), **close)
    assert_allclose(CPU.dot(states, field[0]), REFERENCE.dot(states, field[0]), **close)
    fractions = rng(2).random(shape, np.float32)
    assert_allclose(CPU.log_probability(field, fractions), REFERENCE.log_probability(field, fractions), **close)


@pytest.mark.parametrize(("n_fields", "n_states"), [(1, 1), (35, 35), (7, 35), (35, 7)])
@pytest.mark.parametrize("n_units", [1, 33, 1025])
def test_compare_shares_rows_among_particles(n_fields, n_states, n_units):
    field, states = normal((n_fields, n_units), 3), bits((n_states, n_units))
    for tuned, plain in zip(CPU.compare(field, states), REFERENCE.compare(field, states), strict=True):
        assert_allclose(tuned, plain, rtol=1e-6, atol=1e-6)


@row_shapes
@pytest.mark.parametrize("key_for_each_row", [False, True])
def test_draws_follow_the_same_sequence(shape, key_for_each_row):
    field = normal(shape, 3)
    keys = rng(3).integers(0, 2**64, shape[0] if key_for_each_row else 1, np.uint64)
    tuned, plain = (backend.draw(field, Noise(keys, 2**40), repeats=3, scale=0.7) for backend in (CPU, REFERENCE))
    assert np.mean(tuned != plain) < 1e-5  # a uniform number may fall within rounding of its probability
    probabilities = CPU.sigmoid(field)
    assert_array_equal(*(backend.binarize(probabilities, Noise(keys)) for backend in (CPU, REFERENCE)))


def test_certain_units_are_certain():
    states = CPU.draw(np.tile(np.float32([-1e30, -20, 20, 1e30]), (1000, 25)), seeded_noise(0), repeats=100)
    assert_array_equal(states, np.tile([0, 0, 1, 1], (100_000, 25)))


@pytest.mark.parametrize("axis", [0, 1, 2], ids=["counters", "rows", "units"])
@pytest.mark.parametrize("lag", [1, 2, 16])
def test_neighbouring_numbers_are_uniform_and_independent(axis, lag):
    noise = seeded_noise(0)
    cells = np.moveaxis((np.stack([uniform(noise, 64, 256) for _ in range(64)]) * 16).astype(int), axis, 0)
    cells = cells.reshape(-1, 2, lag, *cells.shape[1:])
    counts = np.bincount((cells[:, 0] * 16 + cells[:, 1]).ravel())
    chi_squared = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    assert abs(chi_squared - 255) < 4.5 * np.sqrt(2 * 255)


def test_content_keys_tell_rows_apart_and_ignore_their_type():
    rows = (np.arange(4096)[:, None] >> np.arange(12) & 1).astype(np.uint8)
    keys = noise_by_content(rows, 0).keys
    assert len(set(keys)) == len(rows)
    assert_array_equal(noise_by_content(rows[::-1].astype(np.float32), 0).keys[::-1], keys)


def trained(backend, shape, undirected, adam, momentum):
    n_inputs, n_outputs = shape
    rule = Rule(np.float32([0.1]), adam, momentum, weight_decay=0.01)
    weights = backend.weights(normal(shape), two_way=undirected)
    biases = normal(n_inputs * undirected), normal(n_outputs)
    centres = rng(4).random(n_inputs, np.float32), rng(5).random(n_outputs, np.float32)
    trainable = Trainable(weights, *biases, *centres, backend.moments(weights, rule))
    for step in range(3):
        # Adam divides by the gradient's size, so keep that away from the rounding error.
        shared = Factors(bits((13, n_inputs), step), normal((39, n_outputs), 0.1, step) + 9, np.full(39, 0.1, "f"))
        plain = Factors(bits((70, n_inputs), step), normal((70, n_outputs), 1, step), normal(70, 0.01, step))
        if adam:
            trainable.input_centre[:] = -1
        backend.update(trainable, [shared, plain][: 1 + step % 2], rule)
    return backend.matrix(weights) - normal(shape), *biases


@pytest.mark.parametrize("shape", [(0, 5), *SHAPES], ids=str)
@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize(("adam", "momentum"), [(False, 0.0), (False, 0.9), (True, 0.9)])
def test_update(shape, undirected, adam, momentum):
    results = (trained(backend, shape, undirected, adam, momentum) for backend in (CPU, REFERENCE))
    for tuned, plain in zip(*results, strict=True):
        assert_allclose(tuned, plain, atol=1e-3 * np.abs(plain).max(initial=0))
