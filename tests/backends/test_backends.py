"""Each tuned primitive against the reference, on awkward shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from beliefnet.backends import backend_for
from beliefnet.backends.primitives import Factors, Noise, Rule, Trainable
from beliefnet.backends.randomness import noise_by_content, seeded_noise, uniform
from beliefnet.models.units.layout import Layout

SHAPES = [(1, 1), (7, 33), (65, 1025), (128, 64), (3, 66_000), (66_000, 3)]
shapes = pytest.mark.parametrize("shape", SHAPES, ids=str)
row_shapes = pytest.mark.parametrize("shape", SHAPES[:-1], ids=str)
rng = np.random.default_rng


class WithNumPy:
    """A back end whose primitives take and give NumPy's arrays."""

    def __init__(self, device):
        self.backend = backend_for(device)

    def __getattr__(self, name):
        def placed(value):
            return self.backend.array(np.asarray(value)) if isinstance(value, np.ndarray | np.float32) else value

        def fetched(value):
            return (
                tuple(map(fetched, value))
                if isinstance(value, tuple)
                else self.backend.numpy(self.backend.values(value))
            )

        def call(*arguments, **options):
            options = {name: placed(value) for name, value in options.items()}
            return fetched(getattr(self.backend, name)(*map(placed, arguments), **options))

        return call


REFERENCE = WithNumPy("reference")


@pytest.fixture
def tuned(tuned_device, request):
    if tuned_device == "interpreter" and max(request.node.callspec.params.get("shape", [0])) > 2000:
        pytest.skip("too slow for the interpreter")
    return WithNumPy(tuned_device)


def normal(shape, scale=1.0, seed=0):
    return rng(seed).normal(0, scale, shape).astype(np.float32)


def bits(shape, seed=1):
    """Rows that range from all off to all on."""
    return (rng(seed).random(shape) < np.linspace(1, 0, shape[0])[:, None]).astype(np.uint8)


def both_fields(tuned, states, matrix, transposed, exact):
    bias, options = normal(matrix.shape[1 - transposed]), {"transposed": transposed, "exact": exact}
    return [
        each.field(states, each.backend.weights(matrix, two_way=True), bias, **options) for each in (tuned, REFERENCE)
    ]


@shapes
def test_weights_come_back_unchanged(tuned, shape):
    assert_array_equal(tuned.backend.matrix(tuned.backend.weights(normal(shape), two_way=False)), normal(shape))


@shapes
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("share", [np.uint8(1), np.float32(0.3)], ids=["bits", "fractions"])
def test_exact_field(tuned, shape, transposed, share):
    states = bits((21, shape[transposed])) * share
    assert_allclose(*both_fields(tuned, states, normal(shape, 0.1), transposed, exact=True), atol=2e-5, rtol=1e-5)


@shapes
@pytest.mark.parametrize("transposed", [False, True])
def test_rounded_field_is_within_its_bound(tuned, shape, transposed):
    """A CPU rounds to a step of at most 1/128. A GPU rounds to 11 significant bits."""
    states, matrix = bits((21, shape[transposed])), normal(shape, 0.1)
    step = np.abs(matrix).max() / 1024
    if tuned.backend.name == "cpu":
        step = tuned.backend.weights(matrix, two_way=True).rounded.scale[0]
    error = np.abs(np.subtract(*both_fields(tuned, states, matrix, transposed, exact=False)))
    n_on = states.sum(axis=1, keepdims=True)
    assert step <= 1 / 128
    assert np.all(error <= n_on * step / 2 + 1e-6)
    assert np.all(error <= 6 * np.sqrt(n_on / 12) * step + 1e-6)


@shapes
@pytest.mark.parametrize("transposed", [False, True])
def test_rounded_field_of_numbers_keeps_ten_bits_of_each_factor(tuned, shape, transposed):
    states, matrix = normal((21, shape[transposed]), seed=5) * bits((21, shape[transposed])), normal(shape, 0.1)
    error = np.abs(np.subtract(*both_fields(tuned, states, matrix, transposed, exact=False)))
    assert np.all(error <= np.abs(states) @ np.abs(matrix.T if transposed else matrix) / 512 + 1e-6)


@pytest.mark.parametrize("n_inputs", [1, 31, 32, 33, 1000])
@pytest.mark.parametrize("weight", [-7.0, 1e-6, 0.0, 1.0, 5e4])
def test_equal_weights_all_on_do_not_overflow(tuned, n_inputs, weight):
    states, matrix = np.ones((1, n_inputs), np.uint8), np.full((n_inputs, 2), weight, np.float32)
    assert_allclose(*both_fields(tuned, states, matrix, False, exact=False), rtol=3e-3, atol=1e-5)


def test_numbers_and_bits_meet_the_same_rounded_weights_on_a_gpu(triton_device):
    """So an RBM of Gaussians goes up and down through one matrix."""
    tuned, zeros, numbers = WithNumPy(triton_device), np.zeros(150, np.float32), normal((21, 70), seed=1)
    weights = tuned.backend.weights(normal((70, 150)), two_way=True)
    matrix = tuned.field(np.eye(70, dtype=np.uint8), weights, zeros, transposed=False, exact=False)
    assert_allclose(tuned.field(numbers, weights, zeros, transposed=False, exact=False), numbers @ matrix, atol=5e-5)


def test_rounded_weights_are_the_same_in_both_directions(tuned):
    weights = tuned.backend.weights(normal((70, 150)), two_way=True)
    up, down = (
        tuned.field(np.eye(n, dtype=np.uint8), weights, np.zeros(m, np.float32), transposed=flip, exact=False)
        for n, m, flip in [(70, 150, False), (150, 70, True)]
    )
    assert_array_equal(up, down.T)


@row_shapes
@pytest.mark.parametrize("spread", [1, 10, 1e4])
def test_functions_of_a_field(tuned, shape, spread):
    field, states = normal(shape, spread), bits(shape)
    close = {"rtol": 1e-6, "atol": 1e-6 * shape[1] ** 0.5}
    assert_allclose(tuned.sigmoid(field), REFERENCE.sigmoid(field), rtol=1e-5, atol=1e-30)
    assert_allclose(tuned.softplus_sum(field), REFERENCE.softplus_sum(field), **close)
    assert_allclose(tuned.dot(states, field[0]), REFERENCE.dot(states, field[0]), **close)
    fractions = rng(2).random(shape, np.float32)
    assert_allclose(tuned.log_probability(field, fractions), REFERENCE.log_probability(field, fractions), **close)
    assert_allclose(*(each.sigmoid_slope(field, fractions, 0.8) for each in (tuned, REFERENCE)), rtol=1e-5)


@pytest.mark.parametrize(("n_fields", "n_states"), [(1, 1), (35, 35), (7, 35), (35, 7)])
@pytest.mark.parametrize("n_units", [1, 33, 1025])
def test_compare_shares_rows_among_particles(tuned, n_fields, n_states, n_units):
    field, states = normal((n_fields, n_units), 3), bits((n_states, n_units))
    for ours, plain in zip(tuned.compare(field, states), REFERENCE.compare(field, states), strict=True):
        assert_allclose(ours, plain, rtol=1e-6, atol=1e-6)
    assert_allclose(tuned.errors(field, states), plain, atol=1e-6)


@pytest.mark.parametrize("n_rows", [5, 700, 5000])
def test_a_product_used_at_once_is_the_product_stored(tuned, n_rows):
    """A GPU fuses each use of a field with its product, in tiles that depend on the rows."""
    n_rows, n_units = (n_rows // 10 + 1, 40) if tuned.backend.name == "interpreter" else (n_rows, 1000)
    backend, targets = tuned.backend, bits((n_rows, n_units), 4)
    inputs = backend.array(bits((n_rows, 70))), backend.weights(normal((70, n_units)), two_way=False)

    def field():
        return backend.field(*inputs, backend.array(normal(n_units)), transposed=False, exact=True)

    stored = tuned.values(field())
    assert_allclose(stored, bits((n_rows, 70)) @ normal((70, n_units)).astype(float) + normal(n_units), atol=2e-5)
    for ours, plain in zip(tuned.compare(field(), targets), REFERENCE.compare(stored, targets), strict=True):
        assert_allclose(ours, plain, rtol=1e-6, atol=1e-6)
    states = backend.draw(field(), seeded_noise(0))
    means = tuned.draw_into(states, field(), seeded_noise(1))
    assert np.mean(backend.numpy(states) != REFERENCE.draw(stored, seeded_noise(1))) < 1e-5
    assert_allclose(means, REFERENCE.sigmoid(stored), atol=1e-6)


@row_shapes
@pytest.mark.parametrize("key_for_each_row", [False, True])
def test_draws_follow_the_same_sequence(tuned, shape, key_for_each_row):
    field, probabilities = normal(shape, 3), rng(2).random(shape, np.float32)
    keys = rng(3).integers(0, 2**64, shape[0] if key_for_each_row else 1, np.uint64)
    ours, plain = (each.draw(field, Noise(keys, 2**40), repeats=2) for each in (tuned, REFERENCE))
    assert np.mean(ours != plain) < 1e-5  # a uniform number may fall within rounding of its probability
    ours, plain = (each.draw_scored(field, Noise(keys)) for each in (tuned, REFERENCE))
    assert np.mean(ours[0] != plain[0]) < 1e-5
    assert_allclose(ours[1], REFERENCE.log_probability(field, ours[0]), rtol=1e-6, atol=1e-6)
    assert_array_equal(*(each.uniform(Noise(keys), *shape) for each in (tuned, REFERENCE)))
    assert_array_equal(*(each.binarize(probabilities, Noise(keys)) for each in (tuned, REFERENCE)))
    assert_allclose(*(each.dropout(field, 0.75, Noise(keys)) for each in (tuned, REFERENCE)), rtol=1e-6)


@pytest.mark.parametrize("sizes", [[1], [2, 1, 3], [16, 17, 15, 100], [21] * 30], ids=len)
@pytest.mark.parametrize("spread", [1, 1e4])
def test_groups_of_units(tuned, sizes, spread):
    field, edges = normal((37, sum(sizes)), spread), np.cumsum([0, *sizes])
    for ours, plain in zip(tuned.softmax(field, edges), REFERENCE.softmax(field, edges), strict=True):
        assert_allclose(ours, plain, rtol=1e-6, atol=1e-6)
    probabilities = REFERENCE.softmax(field, edges)[0]
    assert_array_equal(*(each.choose(probabilities, edges, seeded_noise(0)) for each in (tuned, REFERENCE)))


LAYOUTS = [
    Layout(0, (1,)),
    Layout(0, (), (0.1,)),
    Layout(3, (2, 1, 3), (0.1,) * 2),
    Layout(37, (16, 17, 100), (0.1,) * 50),
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: str(layout.n_units))
@pytest.mark.parametrize("spread", [1, 1e4])
def test_a_mixed_layer_in_one_pass_is_its_parts_in_turn(layout, spread):
    log_scale, field = normal(len(layout.finest_spreads)), normal((39, layout.n_units), spread)
    both = [layout.units(backend_for(device), log_scale) for device in ("cpu", "reference")]
    states, keys = (
        both[1].draw(normal((13, layout.n_units), seed=1), seeded_noise(0)),
        rng(3).integers(2**63, size=13, dtype=np.uint64),
    )
    known = np.repeat(rng(2).random((13, len(layout.cell_sizes))) < 0.7, layout.cell_sizes, axis=1)

    def results(units):
        noise = Noise(keys)
        yield from (
            units.mean(field),
            units.log_normalizer(field),
            units.log_base(states),
            units.by_cell(field, states),
        )
        yield from (*units.compare(field, states), *units.compare(field, states, known))
        yield from (units.draw_particles(field, noise, 2), units.observe(units.mean(field), noise), noise.counter)

    for ours, plain in zip(*map(results, both), strict=True):
        assert_allclose(ours, plain, rtol=2e-6, atol=1e-5 * spread)


@row_shapes
def test_rows_with_gaps(tuned, shape):
    field, states, known = normal((3 * shape[0], shape[1]), 3), bits(shape), rng(2).random(shape) < 0.6
    for ours, plain in zip(tuned.compare(field, states, known), REFERENCE.compare(field, states, known), strict=True):
        assert_allclose(ours, plain, rtol=1e-6, atol=1e-6)
    for others in field, bits(field.shape, 5):
        assert_array_equal(
            tuned.where(known, states, others), np.where(known.repeat(3, 0), states.repeat(3, 0), others)
        )
    assert_allclose(tuned.totals(field), field.sum(axis=0, dtype=float), rtol=1e-6)


@pytest.mark.parametrize("n_units", [1, 33, 1025])
@pytest.mark.parametrize("spread", [1, 1e4])
def test_alternatives_to_a_row(tuned, n_units, spread):
    field, shifts, scales = normal((35, n_units), spread), normal((3, n_units), seed=1), normal((35, 3)) * bits((35, 3))
    expected = np.logaddexp(0, field[:, None] + scales[..., None] * shifts.astype(float)).sum(axis=-1)
    assert_allclose(tuned.softplus_sums(field, shifts, scales), expected, rtol=1e-6, atol=1e-6)
    log_weights = np.append(normal((5, 6), spread) - 1e5, np.full((5, 1), -np.inf), axis=1)
    expected = logsumexp(log_weights[..., None] - field.reshape(5, 7, -1), axis=1)
    assert_allclose(tuned.logsumexp_less(log_weights, field), expected, atol=2e-6 * spread)


@pytest.mark.parametrize("n_particles", [1, 25, 300])
@pytest.mark.parametrize("spread", [1, 1e4])
def test_particle_weights(tuned, n_particles, spread):
    terms = rng(0).normal(-1e6, spread, (5, 7 * n_particles))
    gains, losses = (list(map(tuned.backend.array, some)) for some in (terms[:3], terms[3:]))
    expected = softmax((terms[:3].sum(axis=0) - terms[3:].sum(axis=0)).reshape(7, -1), axis=1).ravel() / 7
    assert_allclose(tuned.particle_weights(gains, losses, 7), expected, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("transposed", [False, True])
def test_an_exact_field_follows_the_weights_and_not_the_other_rows(tuned, transposed):
    states, bias, weights = bits((70, 37)), normal(37), tuned.backend.weights(normal((37, 37)), two_way=True)
    few, many = (tuned.field(x, weights, bias, transposed=transposed, exact=True) for x in (states[::9], states))
    assert_array_equal(few, many[::9])
    tuned.backend.overwrite(weights, np.zeros((37, 37), np.float32))
    assert_array_equal(tuned.field(states, weights, bias, transposed=transposed, exact=True)[0], bias)


def test_certain_units_are_certain(tuned):
    repeats = 1 if tuned.backend.name == "interpreter" else 500
    states = tuned.draw(np.tile(np.float32([-1e30, -20, 20, 1e30]), (200, 25)), seeded_noise(0), repeats=repeats)
    assert_array_equal(states, np.tile([0, 0, 1, 1], (200 * repeats, 25)))


@pytest.mark.parametrize("axis", [0, 1, 2], ids=["counters", "rows", "units"])
@pytest.mark.parametrize("lag", [1, 2, 16])
def test_neighbouring_numbers_are_uniform_and_independent(axis, lag):
    noise = seeded_noise(0)
    cells = np.moveaxis((np.stack([uniform(noise, 64, 256) for _ in range(64)]) * 16).astype(int), axis, 0)
    cells = cells.reshape(-1, 2, lag, *cells.shape[1:])
    counts = np.bincount((cells[:, 0] * 16 + cells[:, 1]).ravel())
    chi_squared = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    assert abs(chi_squared - 255) < 4.5 * np.sqrt(2 * 255)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_content_keys_tell_rows_apart_and_ignore_their_place(dtype):
    rows = (np.arange(4096)[:, None] >> np.arange(12) & 1).astype(dtype)
    keys = noise_by_content(rows, 0).keys
    assert len(set(keys)) == len(rows)
    assert_array_equal(noise_by_content(rows[::-1], 0).keys[::-1], keys)


def trained(backend, shape, undirected, adam, momentum, share=np.uint8(1), mask=None, average=None, l1=None):  # noqa: B008
    """How far three steps move a matrix, and where they leave its biases."""
    (n_inputs, n_outputs), rule, place = shape, Rule(adam, momentum, weight_decay=0.01, l1_penalty=0.02), backend.array
    weights = backend.weights(normal(shape), two_way=undirected, mask=mask)
    rule = rule._replace(l1_by_unit=l1 and l1 * backend.l1_norms(weights))
    before, biases = backend.matrix(weights), (place(normal(n_inputs * undirected)), place(normal(n_outputs)))
    # Adam divides by the gradient's size, so keep that away from the rounding error.
    centres = np.full(n_inputs, -1, "f") if adam else rng(4).random(n_inputs, "f"), rng(5).random(n_outputs, "f")
    trainable = Trainable(weights, *biases, *map(place, centres), backend.moments(weights, rule))
    for step in range(3):
        shared = bits((13, n_inputs), step) * share, normal((39, n_outputs), 0.1, step) + 9
        n = 70 if step < 2 else 300
        plain = bits((n, n_inputs), step), normal((n, n_outputs), 1, step), normal(n, 0.01, step)
        if step == 1:  # no particles
            shared = bits((39, n_inputs), step) * share, shared[1]
        gradient = [Factors(*map(place, shared), 0.1), Factors(*map(place, plain))][: 1 + min(step, 1)]
        backend.update(trainable, gradient, rule, place(np.float32([0.1]))[0], average)
    return backend.matrix(weights) - before, *map(backend.numpy, biases)


def assert_same_steps(tuned, *arguments, **options):
    results = [trained(each.backend, *arguments, **options) for each in (tuned, REFERENCE)]
    for ours, plain in zip(*results, strict=True):
        assert_allclose(ours, plain, atol=1e-3 * np.abs(plain).max(initial=0))
    return results[0]


@pytest.mark.parametrize("shape", [(0, 5), *SHAPES], ids=str)
@pytest.mark.parametrize(("undirected", "adam", "momentum"), [(1, False, 0.0), (0, False, 0.9), (1, True, 0.9)])
def test_update(tuned, shape, undirected, adam, momentum):
    assert_same_steps(tuned, shape, undirected, adam, momentum)


@pytest.mark.parametrize("shape", [(7, 33), (130, 70)], ids=str)
def test_update_with_an_l1_penalty_for_each_unit(tuned, shape):
    assert_same_steps(tuned, shape, 1, False, 0.0, l1=0.003)


@pytest.mark.parametrize("shape", [(1, 1), (7, 33), (130, 70)], ids=str)
@pytest.mark.parametrize("share", [np.uint8(1), np.float32(0.375)], ids=["bits", "fractions"])
def test_update_with_a_mask_and_an_average_between_its_halves(tuned, shape, share):
    def halve(slopes):
        slopes *= 0.5

    mask = rng(6).random(shape) < 0.7
    assert_same_steps(tuned, shape, True, False, 0.9, share)
    change, *_ = assert_same_steps(tuned, shape, True, False, 0.9, share, mask, halve)
    assert np.all((change != 0) == mask)
