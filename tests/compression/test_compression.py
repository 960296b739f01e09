"""Bits-back coding gives back every row, at the price that enumeration says."""

import math
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Truth, numbers_of
from scipy.special import expit

from beliefnet import HelmholtzMachine, load
from beliefnet.compression import integers
from beliefnet.compression.stack import Stack

STORED = Path(__file__).parents[1] / "models"
TRUTH = Truth.random((9, 4, 3), boltzmann_top=False)
TINY = TRUTH.build(HelmholtzMachine, random_state=0)
ROWS = TINY.sample(20_000, random_state=0)


def labelled(n_rows):
    rng = np.random.default_rng(0)
    sky = rng.choice(["blue", "grey", "red"], n_rows)
    rain = np.where((sky == "grey") ^ (rng.random(n_rows) < 0.1), "y", "n")
    return pd.DataFrame({"sky": sky, "rain": rain, "floor": rng.integers(5, size=n_rows), "site": 7, "one": "a"})


@pytest.fixture(scope="module")
def model(digits):
    return HelmholtzMachine((24, 8), n_iter=40, random_state=0).fit(digits)


def test_the_integer_tables_are_the_functions_that_they_stand_for():
    fields = np.arange(-12 * integers.NAT, 12 * integers.NAT, 7)
    assert_allclose(integers.sigmoid(fields) / integers.ONE, expit(fields / integers.NAT), atol=2e-9)
    costs = integers.cost_of_bits(fields[:, None], np.ones((len(fields), 1), np.uint8))
    assert_allclose(costs / integers.NAT, np.logaddexp(0, -fields / integers.NAT), atol=2e-3)


def test_one_particle_costs_the_exact_bound_and_many_the_exact_likelihood():
    bound, likelihood = (-x[numbers_of(ROWS)].mean() / math.log(2) for x in (TRUTH.bound(), TRUTH.log_likelihood()))
    one, many = (8 * len(TINY.compress(ROWS, n_particles=n)) / len(ROWS) for n in (1, 200))
    assert bound > 1.1 * likelihood
    assert (one, many) == pytest.approx((bound, likelihood), rel=0.01)


def test_a_trained_model_costs_its_description_length(model, digits):
    rows = np.tile(digits, (4, 1))
    data = model.compress(rows, n_particles=1)
    assert 8 * len(data) == pytest.approx(4 * model.description_length(digits).total.sum(), rel=0.01)
    assert len(model.compress(rows)) < 0.97 * len(data)
    assert_array_equal(model.decompress(data), rows)


@given(
    rows=arrays(np.uint8, st.tuples(st.integers(0, 40), st.just(64)), elements=st.integers(0, 1)), n=st.integers(1, 4)
)
def test_any_rows_come_back(model, rows, n):
    back = model.decompress(model.compress(rows, n_particles=n))
    assert (back.shape, back.tolist()) == (rows.shape, rows.tolist())


@pytest.mark.parametrize("n_particles", [1, 3])
@pytest.mark.parametrize("scale", [0, 30, 1e9])
def test_rows_come_back_under_any_weights(scale, n_particles):
    rng = np.random.default_rng(0)
    weights = [scale * rng.normal(size=shape) for shape in ((40, 300), (300, 2))]
    model, rows = (
        HelmholtzMachine.from_parameters(weights, [np.zeros(n) for n in (40, 300, 2)]),
        rng.random((300, 40)) < 0.5,
    )
    assert_array_equal(model.decompress(model.compress(rows, n_particles=n_particles)), rows)


@pytest.mark.parametrize("visible", ["auto", "categorical"])
@pytest.mark.parametrize("n_particles", [1, 5])
def test_a_labelled_table_comes_back(visible, n_particles):
    table = labelled(500)
    model = HelmholtzMachine((6,), n_iter=20, visible=visible, random_state=0).fit(table)
    for rows in table, table[:1]:
        pd.testing.assert_frame_equal(model.decompress(model.compress(rows, n_particles=n_particles)), rows)
    assert model.decompress(model.compress(table[:0])).shape == (0, 5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sky": None}, "'sky', row 0 .* is missing"),
        ({"sky": "green"}, "'sky' holds 'green'"),
        ({"sky": "BLUE"}, "'sky' holds 'BLUE'"),
        ({"floor": 2.5}, "'floor', row 0 .* holds 2.5"),
        ({"site": 8}, "'site', row 0 .* holds 8"),
    ],
)
def test_what_cannot_come_back_exactly_is_refused(change, message):
    model = HelmholtzMachine((3,), n_iter=1).fit(labelled(200))
    with pytest.raises(ValueError, match=message):
        model.compress(labelled(5).assign(**change))


def test_fractions_and_real_columns_are_refused(model):
    with pytest.raises(ValueError, match=r"holds 0\.5"):
        model.compress(np.full((2, 64), 0.5))
    numbers = np.random.default_rng(0).normal(size=(50, 2))
    with pytest.raises(ValueError, match="Column 0 has quantile units"):
        HelmholtzMachine((3,), n_iter=1).fit(numbers).compress(numbers)


def test_another_model_and_a_newer_version_are_refused():
    data = TINY.compress(ROWS[:50])
    other = Truth.random((9, 4, 3), boltzmann_top=False, seed=1).build(HelmholtzMachine)
    with pytest.raises(ValueError, match="another model"):
        other.decompress(data)
    with pytest.raises(ValueError, match=r"version 9.*Upgrade"):
        TINY.decompress(resealed(data[:4] + b"\x09" + data[5:]))


def resealed(data):
    return data[:-4] + struct.pack("<I", zlib.crc32(data[:-4]))


@given(data=st.data(), n_particles=st.sampled_from([1, 3]), reseal=st.booleans())
def test_a_damaged_stream_never_gives_wrong_rows(data, n_particles, reseal):
    good = TINY.compress(ROWS[:50], n_particles=n_particles)
    place, change = data.draw(st.integers(0, len(good) - 1)), data.draw(st.integers(1, 255))
    bad = good[:place] + data.draw(st.sampled_from([b"", bytes([good[place] ^ change]) + good[place + 1 :]]))
    try:
        rows = TINY.decompress(resealed(bad) if reseal else bad)
    except ValueError:
        return
    assert reseal
    assert_array_equal(rows, ROWS[:50])


def test_the_bytes_are_the_same_on_any_back_end_and_thread_count(model, digits, tmp_path, triton_device):
    model.save(tmp_path / "model")
    np.save(tmp_path / "rows.npy", digits[:300])
    data = model.compress(digits[:300], n_particles=4)
    for device in "reference", triton_device:
        assert load(tmp_path / "model", device=device).compress(digits[:300], n_particles=4) == data
    command = [sys.executable, "-m", "beliefnet", "compress", "model", "rows.npy", "--particles", "4", "-o", "-"]
    other = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
    assert subprocess.run(command, cwd=tmp_path, env=other, capture_output=True, check=True).stdout == data


@pytest.mark.parametrize("n_particles", [1, 5])
def test_streams_of_version_1_still_open(n_particles):
    model = load(STORED / "format-2-compressor.safetensors")
    rows = model.decompress((STORED / f"stream-1-particles-{n_particles}.bits").read_bytes())
    pd.testing.assert_frame_equal(rows, pd.read_csv(STORED / "stream-1-rows.csv"))


def test_the_stack_has_the_words_of_constriction():
    library, rng = pytest.importorskip("constriction").stream, np.random.default_rng(0)
    words = rng.integers(1, 2**32, 50, np.uint32)
    ours, theirs, model = Stack(words), library.stack.AnsCoder(words), library.model
    bit, group, uniform = model.Bernoulli(perfect=False), model.Categorical(perfect=False), model.Uniform()
    for size in 2, 3, 21, 500:
        field = (rng.normal(size=(300, size)) * rng.choice([300, 3_000, 30_000], (300, 1))).astype(np.int32)
        sizes, shares = rng.integers(2, 10_000, 300, np.int32), integers.sigmoid(field[:, 0]) / integers.ONE
        for push, pop, given_, family, parameters, n_values in (
            (ours.push_bits, ours.pop_bits, field[:, 0], bit, shares, 2),
            (ours.push_choice, ours.pop_choice, field, group, integers.odds(field), size),
            (ours.push_uniform, ours.pop_uniform, sizes, uniform, sizes, sizes),
        ):
            symbols = rng.integers(n_values, size=300, dtype=np.int32)
            push(symbols.astype(np.uint8) if family is bit else symbols, given_)
            theirs.encode_reverse(symbols, family, parameters)
            assert_array_equal(ours.words(), theirs.get_compressed())
            assert_array_equal(pop(given_[::-2]), theirs.decode(family, parameters[::-2].copy()))
    assert_array_equal(ours.words(), theirs.get_compressed())
