"""Tables as users hold them: their columns' kinds, their containers, gaps, weights and masks."""

import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import mixed_table
from scipy import sparse
from sklearn.datasets import load_digits

from beliefnet import (
    DBN,
    RBM,
    DBNClassifier,
    DBNRegressor,
    GenerativeClassifier,
    HelmholtzMachine,
    JointDBNClassifier,
    UnseenLabelWarning,
    load,
)
from beliefnet.backends import seeded_noise
from beliefnet.estimators.saving import as_tree, from_tree

rng = np.random.default_rng


def test_each_column_gets_its_kind_and_the_choice_is_shown(capsys):
    table = mixed_table(500).assign(spin=np.resize([-1, 1], 500), rooms=np.arange(500) % 5, same=7.5)
    model = RBM(4, n_iter=1, verbose=1).fit(table)
    kinds = ["quantile", "categorical", "quantile", "bernoulli", "quantile", "bernoulli", "categorical", "bernoulli"]
    assert model.visible_ == kinds
    assert "quantile units for the columns 'pressure', 'rain', 'walkers'" in capsys.readouterr().err
    assert RBM(4, n_iter=1, visible={"rooms": "gaussian", 0: "binned"}).fit(table).visible_[::6] == [
        "binned",
        "gaussian",
    ]


def test_samples_are_like_the_rows_in_type_range_and_spikes(make):
    table = mixed_table(1000).astype({"sky": "category"})
    drawn = make(n_iter=150).fit(table).sample(2000, n_steps=200)
    assert drawn.dtypes.equals(table.dtypes)
    assert drawn.rain.min() == 0
    assert drawn.walkers.min() >= 0
    assert np.mean(drawn.rain == 0) == pytest.approx(np.mean(table.rain == 0), abs=0.1)
    numeric = table.select_dtypes("number").columns
    assert_allclose(drawn[numeric].std(), table[numeric].std(), rtol=0.2)
    assert drawn.pressure[drawn.umbrella].mean() < drawn.pressure[~drawn.umbrella].mean() - 15


def as_polars(table):
    return pl.DataFrame(
        {name: column.astype(object).where(column.notna(), None).tolist() for name, column in table.items()}
    )


CONTAINERS = {
    "nullable": pd.DataFrame.convert_dtypes,
    "category": lambda table: table.astype({"sky": "category"}),
    "objects": lambda table: table.astype(object).where(table.notna(), None),
    "array": lambda table: table.to_numpy(object),
    "lists": lambda table: table.to_numpy(object).tolist(),
    "polars": as_polars,
    "polars category": lambda table: as_polars(table).cast({"sky": pl.Categorical, "walkers": pl.Int32}),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_model_and_gets_its_own_kind_back(container):
    table = mixed_table(200, gaps=0.1)
    rows = CONTAINERS[container](table)
    model, plain = (RBM(5, n_iter=3, random_state=0).fit(each) for each in (rows, table))
    assert_array_equal(model.weights_[0], plain.weights_[0])
    filled, kind = model.impute(rows), np.ndarray if container == "lists" else type(rows)
    assert all(
        isinstance(result, kind) for result in (filled, model.sample(2), model.surprise(rows), model.reconstruct(rows))
    )
    assert (
        np.array(filled.rows() if "polars" in container else filled, object).tolist()
        == plain.impute(table).to_numpy().tolist()
    )
    if container in ("nullable", "polars category"):
        assert list(filled.dtypes) == list(rows.dtypes)


def test_impute_changes_only_the_gaps_and_never_its_input(make):
    table = mixed_table(300).set_index(np.arange(300)[::-1] * 2)
    gappy = table.mask(rng(1).random(table.shape) < 0.2)
    before, model = gappy.copy(), make(n_iter=100).fit(gappy)
    draws = model.impute(gappy, n_draws=2)
    for filled in model.impute(gappy), *draws:
        assert filled.notna().all(axis=None)
        assert ((filled == gappy) | gappy.isna()).all(axis=None)
    assert gappy.equals(before)
    assert not draws[0].equals(draws[1])
    assert np.mean((model.impute(gappy).umbrella == table.umbrella)[gappy.umbrella.isna()]) > 0.8


@pytest.mark.parametrize("convert", [np.float32, sparse.csr_array, np.ma.masked_invalid])
def test_gaps_are_never_read_as_zeros(make, convert):
    rows = np.where(rng(0).random((2000, 6)) < 0.5, np.nan, rng(1).random((2000, 6)) < 0.9)
    model = make(n_iter=30).fit(convert(rows))
    assert model.sample(2000, n_steps=50, gaps=False).mean() == pytest.approx(0.9, abs=0.03)
    filled = model.impute(convert(rows[:50]))
    assert_array_equal(filled.toarray() if sparse.issparse(filled) else filled, np.nan_to_num(rows[:50], nan=1))


def test_a_row_with_gaps_scores_the_same_in_any_batch(make):
    table = mixed_table(40, gaps=0.2)
    model = make(n_iter=20).fit(table)
    for method in model.score_samples, model.transform, model.surprise:
        assert_allclose(np.concat([method(table[row : row + 1]) for row in range(40)]), method(table), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::beliefnet.UnseenLabelWarning")
def test_a_new_label_counts_as_missing_and_as_rare():
    table = mixed_table(300)
    model, row = RBM(6, n_iter=20, random_state=0).fit(table), table[:1]
    new, missing = row.assign(sky="green"), row.assign(sky=None)
    assert_allclose(model.score_samples(new), model.score_samples(missing) - np.log(301))
    assert_array_equal(model.transform(new), model.transform(missing))
    assert model.surprise(new).sky.item() == pytest.approx(np.log(301))
    assert model.impute(new).equals(new)
    assert model.score(row.assign(sky=" " + row.sky.str.upper() + ".")) == model.score(row)


def test_surprise_finds_the_cell_that_is_odd_for_its_row(make):
    table = mixed_table(1000)
    model, dry = make(n_iter=150).fit(table), table[(table.sky != "grey") & ~table.umbrella][:30]
    excess = model.surprise(dry.assign(pressure=990.0)) - model.surprise(dry)
    assert np.mean(excess.idxmax(axis=1) == "pressure") > 0.9


def test_a_weight_is_how_often_a_row_counts(make):
    rows, weights = np.resize(np.eye(3, dtype=np.uint8), (900, 3)), np.resize([6, 2, 0], 900)
    drawn = make(n_iter=200).fit(rows, sample_weight=weights).sample(2000, n_steps=200)
    assert_allclose(drawn.mean(axis=0), [0.75, 0.25, 0], atol=0.06)


@pytest.mark.parametrize("estimator", [DBN, HelmholtzMachine, DBNClassifier])
def test_a_masked_weight_stays_exactly_zero(estimator, device):
    table, masks = mixed_table(200), [rng(0).random((5, 7)) < 0.5, rng(1).random((7, 9)) < 0.5]
    model = estimator((7, 9), masks=masks, n_iter=10, device=device, random_state=0).fit(table, table.umbrella)
    by_unit = [masks[0][model.encoding_.unit_columns], masks[1]]
    if estimator is not DBNClassifier:
        model = from_tree(as_tree(model), device).partial_fit(table)
    for weights in model.weights_[:2], getattr(model, "recognition_weights_", model.weights_[:2]):
        for matrix, mask in zip(weights, by_unit, strict=True):
            assert_array_equal(matrix != 0, mask)


def test_one_hot_and_binary_columns_are_bits_to_the_kernels():
    table = mixed_table(50)[["sky", "umbrella", "rain"]]
    model = RBM(4, n_iter=1, visible={"rain": "binned"}).fit(table)
    states = model.as_rows(table).take(slice(None)).states
    assert states.dtype == model.network_.prior.sweep(states, seeded_noise(0)).dtype == "B"


@pytest.mark.parametrize("top", [255, 1.0])
def test_grey_images_work_in_either_range(top):
    images = load_digits().data[:600] * 15 * top / 255
    drawn = RBM(20, n_iter=20, random_state=0).fit(images.astype(type(top))).sample(300, n_steps=100)
    assert drawn.min() == 0
    assert np.mean(drawn > images.max()) < 1e-3
    assert np.corrcoef(drawn.mean(axis=0), images.mean(axis=0))[0, 1] > 0.95


def test_a_wide_sparse_matrix_is_never_dense_as_a_whole():
    cells = np.unique(rng(0).integers(20_000 * 5000, size=200_000))
    rows = sparse.csr_array((np.ones(len(cells)), np.divmod(cells, 5000)), shape=(20_000, 5000))
    model = RBM(8, n_iter=1).fit(rows[:200])  # so that compiling is not measured
    tracemalloc.start()
    model.fit(rows).transform(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * 20_000 * 5000


@pytest.mark.parametrize(
    ("column", "settings", "message"),
    [
        (pd.period_range("2020", periods=300), {}, "Column 'odd' holds values of the kind 'period'.*weekday"),
        ([f"id-{n}" for n in range(300)], {}, "Column 'odd' has 300 different values, like an identifier"),
        (["?", *map(str, range(299))], {}, r"Column 'odd' holds numbers, but also '\?'"),
        ([f"1,{n:03}.5" for n in range(300)], {}, "Column 'odd' holds numbers stored as text"),
        ([f"{n}@example.org" if n < 10 else None for n in range(300)], {}, "'odd' has 10 different .* an identifier"),
        (np.full(300, 1e200), {}, "column 'odd', row 0 .* too large"),
        (0, {"visible": "gaussian"}, "Column 'sky' holds 4 labels"),
        (0, {"visible": ["auto"]}, "a list of 6 of them"),
        (0, {"visible": {"snow": "gaussian"}}, "no column 'snow'"),
        (0, {"masks": np.ones((5, 4))}, r"masks\[0\] must hold True and False in the shape \(6, 4\)"),
    ],
    ids=range(10),
)
def test_a_column_that_cannot_be_modelled_is_named(column, settings, message):
    with pytest.raises(ValueError, match=message):
        RBM(4, **settings).fit(mixed_table(300).assign(odd=column))


def test_a_stream_whose_first_chunk_was_too_small_is_refused_and_not_ignored():
    rows = rng(0).normal(size=(100, 3))
    with pytest.raises(ValueError, match="Column 0 mostly holds values that the first rows lacked"):
        RBM(4).partial_fit(rows[:1]).partial_fit(rows[1:2])
    assert np.ptp(RBM(4, visible="gaussian").partial_fit(rows[:1]).partial_fit(rows).sample(100)) > 3


def test_an_empty_text_column_and_a_pickle_after_imputing(make):
    table = mixed_table(60, gaps=0.1).assign(remarks=pd.Series([None] * 60, dtype="string"))
    with pytest.warns(UserWarning, match="no value to learn from in column 'remarks'"):
        model = make().fit(table)
    filled = model.impute(table)
    assert pickle.loads(pickle.dumps(model)).impute(table).equals(filled)
    assert filled.remarks.equals(table.remarks)
    for result in filled, model.sample(5, n_steps=5, gaps=False), model.reconstruct(table):
        assert result.remarks.isna().all()
        assert result.drop(columns="remarks").notna().all(axis=None)


def test_an_empty_column_of_an_array_stays_empty_until_a_stream_shows_it(tmp_path):
    rows = (rng(0).random((60, 3)) < 0.5) * np.array([1, 1, np.nan])
    with pytest.warns(UserWarning, match="column 2"):
        RBM(4, n_iter=1).fit(rows).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert_array_equal(model.impute(rows), rows)
    assert np.isnan(model.sample(5)[:, 2]).all()
    assert not np.isnan(model.partial_fit(np.nan_to_num(rows)).impute(rows)).any()


def test_a_label_that_training_never_saw_gets_a_warning():
    table = mixed_table(100).assign(rooms=np.arange(100) % 3)
    model = RBM(4, n_iter=1, visible={"rooms": "categorical"}).fit(table)
    for n_rows in 2, 100:
        rows = table[:n_rows].copy()
        rows.loc[0, "sky"] = "green"
        with pytest.warns(UnseenLabelWarning, match=rf"'sky' has \['green'\] in 1 of {n_rows} rows, .* are \['blue'"):
            model.transform(rows)
    with pytest.warns(UnseenLabelWarning, match=r"'rooms' has \[7.0\] in 100 of 100 rows"):
        model.score(table.assign(rooms=7))


@pytest.mark.parametrize("estimator", [RBM, DBNClassifier, GenerativeClassifier, JointDBNClassifier])
def test_a_row_of_weight_zero_leaves_no_trace(estimator, tmp_path):
    table, weights = mixed_table(200).assign(rooms=np.arange(200) % 3), np.arange(200) > 0
    table.loc[0, ["sky", "pressure", "rooms"]] = "aurora", 1e6, 7
    model = estimator(RBM(4, n_iter=1)) if estimator is GenerativeClassifier else estimator(n_iter=1)
    model.fit(table, table.umbrella, sample_weight=weights).save(tmp_path / "model")
    assert model.labels_[1] == ["blue", "grey", "hazy", "white"]
    assert b"aurora" not in (tmp_path / "model").read_bytes()
    if estimator is RBM:
        drawn = model.sample(2000, n_steps=5)
        assert (drawn.pressure.max() < 1100, drawn.rooms.max()) == (True, 2)
        assert drawn.sky.value_counts(normalize=True).grey == pytest.approx(np.mean(table.sky == "grey"), abs=0.06)


@pytest.mark.parametrize("order", "CF")
def test_true_may_be_any_byte(order):
    bits = rng(0).random((200, 12)) < 0.3
    pillows = np.asarray(bits * np.uint8(255), order=order).view(bool)
    for rows in pillows, pd.DataFrame(pillows), pd.DataFrame(pillows).astype({0: float}):
        ours, plain = (RBM(4, n_iter=3, random_state=0).fit(each) for each in (rows, bits))
        assert_array_equal(ours.weights_[0], plain.weights_[0])
        assert_array_equal(ours.score_samples(rows), plain.score_samples(bits))


def test_intervals_decimals_and_dictionaries_are_filled_in_their_own_types():
    pa = pytest.importorskip("pyarrow")
    table = mixed_table(200)
    prices = [Decimal(f"{value:.2f}") for value in table.pressure]
    table = table.assign(
        band=pd.cut(table.pressure, 3),
        price=pd.array(prices, pd.ArrowDtype(pa.decimal128(8, 2))),
        cost=prices,
        sky=pd.array(table.sky.tolist(), pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
        word=pd.array(table.sky.tolist(), pd.ArrowDtype(pa.string())),
        serial=pd.array(2**53 + 1 + np.arange(200) * 1000, pd.ArrowDtype(pa.int64())),
    )
    columns = ["band", "price", "cost", "sky", "word", "serial"]
    gappy = pd.concat([table[:150], table[150:].drop(columns=columns)]).astype(table.dtypes)
    filled = RBM(8, n_iter=100, random_state=0).fit(gappy).impute(gappy)
    assert filled.dtypes.equals(table.dtypes)
    assert filled.notna().all(axis=None)
    assert all(filled[name][:150].tolist() == table[name][:150].tolist() for name in columns)
    assert {price.as_tuple().exponent for price in [*filled.price, *filled.cost]} == {-2}
    assert np.mean(filled.band[150:] == table.band[150:]) > 0.5  # by chance, a third
    frame = pl.DataFrame({"price": [*prices[:150], *[None] * 50], "rain": table.rain.to_numpy()})
    assert RBM(4, n_iter=1).fit(frame).impute(frame).schema == frame.schema


@pytest.mark.parametrize("others", ["numbers", "bits"])
def test_a_column_that_was_0_or_1_is_still_a_number_to_a_predictor(others, tmp_path):
    claims, age = rng(0).integers(2, size=500), rng(1).normal(size=500)
    table = pd.DataFrame({"claims": claims, "age": age if others == "numbers" else age > 0})
    DBNRegressor(random_state=0).fit(table, 10 * claims + age).save(tmp_path / "model")
    none, missing, one, two, five = load(tmp_path / "model").predict(
        table[:5].assign(claims=[0, np.nan, 1, 2, 5], age=0)
    )
    assert none < missing < one < two - 1 < five - 1


def test_bad_weights_and_givens_are_named():
    table = mixed_table(100)
    model = RBM(4, n_iter=1).fit(table)
    for call, message in [
        (lambda: model.fit(table, sample_weight=-np.ones(100)), "not negative"),
        (lambda: model.fit(table, sample_weight=np.ones(3)), "X has 100 rows"),
        (lambda: model.sample(given={"sky": "green"}), "'sky' cannot be given 'green'.*'blue'"),
        (lambda: model.sample(given={"pressure": "high"}), "'pressure' cannot be given 'high'"),
        (lambda: model.sample(given={"umbrella": 3}), "'umbrella' cannot be given 3"),
        (lambda: model.sample(given={"snow": 1}), "no column 'snow'"),
        (lambda: model.description_length(table.assign(sky=None)), "does not support missing cells"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_sparse_matrix_is_its_dense_form_however_it_is_stored():
    """With entries out of order, and two halves of a one."""
    matrix = sparse.csr_matrix(([1, 0.5, 1, 0.5, 1], [2, 0, 1, 0, 2], [0, 4, 4, 5]), shape=(3, 3))
    model = RBM(4, n_iter=1, random_state=0).fit(matrix)
    assert model.visible_ == ["bernoulli"] * 3
    for rows in matrix, sparse.csr_array(matrix.toarray()):
        assert np.array_equal(model.transform(rows), model.transform(np.array([[1, 1, 1], [0, 0, 0], [0, 0, 1]])))
    assert matrix.nnz == 5


def test_polars_columns_out_of_order_are_refused():
    frame = pl.DataFrame({"a": [0, 1, 1], "b": [1, 1, 0]})
    with pytest.raises(ValueError, match="same order"):
        RBM(2, n_iter=1).fit(frame).transform(frame.select("b", "a"))


@pytest.mark.parametrize("dtype", ["Int64", "int64", "object", "polars"])
def test_whole_numbers_that_a_float_would_round_are_labels(dtype):
    codes = [2**53 + 1, 2**53 + 3, 2**53 + 5]
    cells = codes * 20 + [codes[0] if dtype == "int64" else None]
    table = pl.DataFrame({"v": cells}) if dtype == "polars" else pd.DataFrame({"v": pd.Series(cells, dtype=dtype)})
    model = RBM(2, n_iter=1, random_state=0).fit(table)
    assert set(model.impute(table)["v"].to_list()) == set(model.sample(60)["v"].to_list()) == set(codes)
    assert RBM(2, n_iter=0).fit(pd.DataFrame({"ns": 2**60 + 10**9 * np.arange(60)})).visible_ == ["quantile"]


@pytest.mark.parametrize(("dtype", "kind"), [("boolean", "b"), ("Int64", "i"), ("interval", "O")])
def test_a_target_of_a_pandas_type_is_predicted_in_that_kind(dtype, kind):
    rows = np.linspace(-1, 1, 60)[:, None]
    y = pd.cut(rows[:, 0], 3) if dtype == "interval" else pd.Series(rows[:, 0] > 0, dtype="boolean").astype(dtype)
    model = DBNClassifier((4,), n_iter=2, pretrain=False, random_state=0)
    for targets in pd.DataFrame({"a": y, "b": y}), y:
        predicted = model.fit(rows, targets).predict(rows)
        assert predicted.dtype.kind == kind
        assert set(map(str, predicted.flat)) <= set(map(str, y))
    assert model.score(rows, y) == np.mean(predicted.astype(str) == np.array(list(map(str, y))))
