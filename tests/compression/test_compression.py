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


def test_without_constriction_only_compression_says_what_it_lacks(tmp_path):
    TINY.save(tmp_path / "model")
    np.save(tmp_path / "rows.npy", ROWS[:5])
    code = """
import sys
sys.modules["constriction"] = None  # as if it were not installed
import numpy as np, beliefnet
from beliefnet.cli.app import main
for name in beliefnet.__all__:
    getattr(beliefnet, name)
print(beliefnet.load("model").transform(np.load("rows.npy")).shape)
sys.argv = "beliefnet compress model rows.npy -o rows.bits".split()
main()
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout, (tmp_path / "rows.bits").exists()) == (1, "(5, 3)\n", False)
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: Compression needs the package constriction, which is not installed")
