"""Numbers as users have them: skewed, capped, rounded, few, dated and missing."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ks_2samp

from beliefnet import RBM, BayesNet, DBNRegressor, HelmholtzMachine, UnseenLabelWarning, load
from beliefnet.io import storage
from beliefnet.tables import intake, synthesis
from beliefnet.tables.choice import choose_encoding
from beliefnet.tables.regimes import find_regimes

rng = np.random.default_rng
X = rng(0).normal(size=500)
DAYS = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(np.rint(400 + 100 * X), "D"))


def quick(table, estimator=HelmholtzMachine, **settings):
    return estimator(n_iter=60, random_state=0, **settings).fit(table)


def mapped(column):
    """The map alone, and its values at many normal scores."""
    part = choose_encoding(intake.read(np.asarray(column)[:, None]), "quantile").quantiles
    return part, part.draw(rng(1).normal(size=(50_000, 1)), None).ravel()


@pytest.fixture(scope="module")
def homes():
    r = rng(1)
    owns, age = r.random(500) < 0.4, r.integers(18, 80, 500)
    table = {
        "skewed": np.exp(10 + X),
        "price": np.round(np.exp(3 + X / 2 + r.normal(size=500) / 4), 2),
        "gain": np.select([X > 1.6, r.random(500) < 0.3], [99_999, r.integers(100, 20_000, 500)]),
        "tenure": np.where(owns, "own", r.choice(["rent", "share"], 500)),
        "age": age,
        "mortgage": np.where(owns, r.normal(200, 30, 500).round(), np.nan),
        "lender": np.where(owns, r.choice(["a", "b", "c"], 500), None),
        "pension": pd.array(np.where((age < 65) | (r.random(500) < 0.1), None, r.integers(500, 900, 500)), "Int32"),
    }
    return (table := pd.DataFrame(table)), HelmholtzMachine(random_state=0).fit(table)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"skewed": 4_000, "price": (50, 60)}, "'skewed', column 'price' hardly ever go together"),
        ({"age": 500}, "'age' lies far outside"),
    ],
)
def test_a_given_that_no_row_supports_gets_a_warning(homes, given, cause):
    with pytest.warns(UserWarning, match=cause):
        homes[1].sample(2, given=given, random_state=0)
    with pytest.raises(ValueError, match="names a column twice"):
        homes[1].sample(given={"age": 30, 4: 60})


def test_a_skewed_column_keeps_its_quantiles_with_no_pile_at_either_end(homes):
    table, model = homes
    drawn = model.sample(4000, random_state=0).skewed
    assert ks_2samp(drawn, table.skewed).pvalue > 0.01
    assert drawn.is_unique or drawn.value_counts().max() == 2  # float32 scores may meet
    assert 0 < drawn.min() < table.skewed.min() * 1.5


def test_a_cap_is_a_value_of_its_own_with_nothing_just_below(homes):
    table, model = homes
    drawn = model.sample(4000, random_state=0).gain
    assert (drawn.min(), drawn.max()) == (0, 99_999)
    assert np.mean(drawn == 99_999) == pytest.approx(np.mean(table.gain == 99_999), abs=0.025)
    assert np.mean(drawn.between(25_000, 99_998)) < 0.001


def test_prices_keep_their_decimals(homes):
    table, model = homes
    assert_array_equal(model.steps_, [0, 0.01, 1, 0, 1, 1, 0, 1])
    for prices in model.sample(500).price, model.impute(table[:50].assign(price=np.nan)).price:
        assert_array_equal(prices, prices.round(2))
        assert (prices != prices.round(1)).any()


def test_cells_are_missing_where_they_are_in_the_data(homes, tmp_path):
    table, model = homes
    model.save(tmp_path / "model")
    drawn = load(tmp_path / "model").sample(4000, random_state=0)
    assert np.mean(drawn.mortgage.isna() == (drawn.tenure != "own")) > 0.995
    assert np.mean(drawn.mortgage.isna() == drawn.lender.isna()) > 0.995
    assert drawn.pension[drawn.age < 58].notna().mean() < 0.03
    assert drawn.pension[drawn.age > 69].notna().mean() > 0.8
    assert drawn.dtypes.equals(table.dtypes)
    assert drawn.isna().any().tolist() == table.isna().any().tolist()
    assert model.sample(200, gaps=False).notna().all(axis=None)
    assert model.sample(200, given={"mortgage": (150, 250)}).mortgage.notna().all()


@pytest.mark.parametrize("options", [{}, {"gaps": False}, {"means": True}], ids=str)
@pytest.mark.parametrize("mortgage", [(None, 190), 200], ids=str)
def test_a_given_cell_is_a_present_one(homes, mortgage, options):
    drawn = homes[1].sample(200, given={"mortgage": mortgage}, random_state=0, **options)
    assert np.mean(drawn.tenure == "own") > 0.98
    assert drawn.lender.notna().mean() > 0.98
    assert drawn.pension.isna().any() == (not options)


def test_given_rows_are_like_the_free_ones_that_have_the_value(homes):
    free = homes[1].sample(8000, random_state=0).query("pension >= 600")
    drawn = homes[1].sample(1000, given={"pension": (600, None)}, random_state=1)
    assert ks_2samp(drawn.age, free.age).pvalue > 0.001


def test_the_search_for_present_cells_ends(homes, monkeypatch):
    monkeypatch.setattr(synthesis, "TRIES_TO_JUDGE", 300)
    monkeypatch.setattr(synthesis, "TRIES_FOR_A_ROW", 0)
    drawn = homes[1].sample(400, given={"mortgage": (150, 250)}, random_state=0)
    assert np.mean(drawn.tenure == "own") > 0.98
    assert drawn.mortgage.between(150, 250).all()
    assert not drawn.duplicated().any()
    with pytest.warns(UserWarning, match="Hardly any such row has a value in each of column 'mortgage'"):
        never_seen = homes[1].sample(5, given={"mortgage": (150, 250), "tenure": "rent"}, random_state=0)
    assert (never_seen.mortgage.notna() & (never_seen.tenure == "rent")).all()


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_cells_that_are_missing_at_random_stay_so(convert):
    rows = np.where(rng(0).random((1000, 20)) < 0.2, np.nan, rng(1).normal(size=(1000, 20)))
    model = RBM(4, n_iter=1, random_state=0).fit(convert(rows))
    drawn = np.asarray(model.sample(2000, random_state=0))
    assert_allclose(np.isnan(drawn).mean(axis=0), np.isnan(rows).mean(axis=0), atol=0.04)
    assert model._missingness.weights.size == 0


def test_a_stream_keeps_its_missing_cells_and_a_damaged_file_is_refused(homes, tmp_path):
    model = RBM(4, random_state=0).partial_fit(homes[0][:300]).partial_fit(homes[0][300:301])
    assert 0.5 < model.sample(500).mortgage.isna().mean() < 0.7
    model.save(tmp_path / "model")
    tree = storage.read(tmp_path / "model")
    tree["state"]["missingness"]["inputs"] = tree["state"]["missingness"]["inputs"] + 1000
    storage.write(tmp_path / "model", tree)
    with pytest.raises(storage.ModelFileError, match="missing values do not fit"):
        load(tmp_path / "model")


def test_given_takes_a_range_or_a_list(homes):
    table, model = homes
    given = {"skewed": (np.exp(11), None), "age": (29.5, 40), "tenure": ["rent", "share"], "gain": [0, 99_999]}
    drawn = model.sample(300, given=given, random_state=0)
    assert drawn.skewed.min() >= np.exp(11)
    assert (drawn.age.min(), drawn.age.max(), drawn.age.dtype) == (30, 40, table.age.dtype)
    assert (set(drawn.tenure), set(drawn.gain)) == ({"rent", "share"}, {0, 99_999})
    assert drawn.price.median() > 1.5 * table.price.median()
    with pytest.warns(UserWarning, match="'price' lies far outside"):
        assert model.sample(20, given={"price": (500, 600)}).price.between(500, 600).all()
    assert model.sample(20, given={"price": (10, 20)}, means=True).price.between(10, 20).all()


@pytest.mark.parametrize("visible", ["gaussian", "binned"])
def test_a_range_of_a_column_without_a_map_is_hit_by_chance(visible):
    model = quick(X[:, None], RBM, n_components=3, visible=visible)
    assert np.all(abs(model.sample(300, given={0: (0, 1)}) - 0.5) <= 0.5)
    with pytest.raises(ValueError, match=r'Only 0 of .* column 0.*visible="quantile"'):
        model.sample(given={0: (50, 60)})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"age": (40, 30)}, r"'age' cannot be given \(40, 30\). A range is a tuple \(low, high\)"),
        ({"age": (20, 30, 40)}, "values go in a list"),
        ({"age": ("young", 30)}, "A range is a tuple"),
        ({"age": (30.2, 30.8)}, "no value that it can take lies in that range"),
        ({"age": np.inf}, "'age' cannot be given inf"),
        ({"tenure": []}, "at least one value"),
        ({"tenure": ["own", "squat"]}, "'tenure' cannot be given 'squat'.*'rent'"),
    ],
    ids=range(7),
)
def test_a_bad_range_or_list_is_named(homes, given, message):
    with pytest.raises(ValueError, match=message):
        homes[1].sample(given=given)


def test_a_bayesian_network_takes_no_list():
    with pytest.raises(ValueError, match="'a' takes one value"):
        BayesNet({"b": ["a"]}, n_iter=1).fit(pd.DataFrame({"a": X > 0, "b": X > 1})).sample(given={"a": [0, 1]})


def test_a_new_number_is_more_surprising_the_further_out_and_is_still_a_number():
    count = rng(1).integers(5, size=500)
    table = pd.DataFrame({"count": count, "same": 3, "many": rng(2).poisson(20, 500), "cost": 10 * count + X})
    model = quick(table)
    for name, values in {"count": [4, 5, 50, 1000], "same": [3, 5, 50, 1000], "many": [20, 40, 1000, 1e9]}.items():
        rows = table[count == 4][:1].iloc[[0] * 4].assign(**{name: values})
        assert np.all(np.diff(model.surprise(rows)[name]) > 2)
        assert np.all(np.diff(model.score_samples(rows)) < -2)
    below, missing, five, far = model.impute(table[:4].assign(count=[-3, np.nan, 5, 1000], cost=np.nan)).cost
    assert below + 10 < missing < min(five, far) - 10
    with pytest.warns(UnseenLabelWarning, match=r"'count' has \[5.0\] in 1 of 50 rows.*the nearest number"):
        model.partial_fit(table[:50].assign(count=[5, *count[1:50]]))
    counts = np.arange(-2000, 2000)[:, None]
    assert np.exp(quick(count[:, None], RBM, n_components=2).score_samples(counts)).sum() == pytest.approx(1, abs=1e-4)


def test_one_wild_value_does_not_spoil_the_guesses():
    table = np.column_stack([np.append(X[:-1], 1e9), X + rng(1).normal(size=500) / 2])
    guesses = quick(table).impute(table * [np.nan, 1])[:, 0]
    assert np.sqrt(np.mean((guesses - X) ** 2)) < 0.55  # the best is 0.45


def test_a_guess_never_averages_a_far_code_or_zero_with_readings():
    reading, power = (20 + X + rng(1).normal(size=500) / 2).round(1), np.where(X > 0, rng(2).normal(50, 3, 500), 0)
    table = np.column_stack([X, np.where(rng(3).random(500) < 0.1, -999, reading), power])
    guesses = quick(table).impute(table * [1, np.nan, np.nan])
    assert np.sqrt(np.mean((guesses[:, 1] - reading) ** 2)) < 0.8  # the best is 0.5
    assert np.all((guesses[:, 2] == 0) | (abs(guesses[:, 2] - 50) < 8))
    assert np.mean((guesses[:, 2] > 0) == (X > 0)) > 0.9


def test_the_cap_of_a_long_tail_is_no_code():
    tail, readings = np.exp(8 + X), 20 + X
    assert [len(mapped(np.append(x, [99_999] * 10))[0].sentinels) for x in (tail, readings)] == [0, 1]


def test_regimes_are_found_among_noise_gaps_and_slips_and_in_no_plain_table():
    states = rng(1).choice(3, 500, p=[0.6, 0.3, 0.1])
    sensors = np.array([[0, 5], [100, 90], [200, 40]])[states] + rng(2).normal(size=(500, 2))
    plain = np.column_stack([rng(3).lognormal(size=(500, 8)), rng(4).integers(14, size=500)])
    table = np.where(rng(5).random((500, 11)) < 0.03, np.nan, np.hstack([sensors, plain]))
    table[7, 0] = 1e6
    first, _, *others = find_regimes(table)
    assert_allclose([first.means, first.spreads], [[0, 100, 200], [1, 1, 1]], atol=0.4)
    assert not any([*others, *find_regimes(plain), *find_regimes(plain[:, -1:])])


COLUMNS = {
    "skewed": (np.exp(X), 0),
    "negative": (-np.exp(X), 0),
    "two clusters": (np.exp(X / 2) + 50 * (np.arange(500) % 3 == 0), 0),
    "heavy tails": (rng(0).standard_cauchy(500), 0),
    "huge": (X * 1e140, 0),
    "spike": (np.maximum(X, 0), 0),
    "float32": (np.float32(X.round(3)), 0.001),
    "fives": (5 * rng(0).poisson(30, 500), 5),
    "rescaled": ((rng(0).poisson(9, 500) - 3.3) / 1.7, 1 / 1.7),
    "filled with its mean": (np.where(X > 1, 40.123456789, rng(0).integers(100, size=500)), 1),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_map_gives_normal_scores_and_keeps_its_columns_steps_sign_and_extremes_to_itself(name):
    column, step = COLUMNS[name]
    part, drawn = mapped(column)
    assert part.steps[0] == pytest.approx(step)
    assert (
        ks_2samp(
            drawn.astype(np.float32 if step else float),
            np.float32(column.round(0 if "mean" in name else 9)) if step else column,
        ).pvalue
        > 0.01
    )
    assert set(np.sign(drawn)) - {0} == set(np.sign(column)) - {0}
    values, counts = np.unique(column, return_counts=True)
    assert not np.isin(values[[0, -1]][counts[[0, -1]] < 5], part.values).any()
    scores = part.intervals((values[-1] + np.ptp(values) * np.array([[0], [1], [10], [1e4]])).astype(float)).means()
    assert np.all(np.diff(scores.ravel()) > 0)


def test_a_map_is_straight_for_normal_values_and_leaves_an_empty_range_empty():
    assert len(mapped(X)[0].values) == 2
    assert np.mean(abs(mapped(COLUMNS["two clusters"][0])[1] - 25) < 20) < 0.01


@pytest.mark.parametrize("shape", [lambda x: x, np.exp, lambda x: x**3])
def test_maps_do_not_blur_a_near_exact_relation(shape):
    """Equal scores must give values within twice the noise between the columns."""
    a, b = shape(X), shape(X + 0.01 * rng(1).normal(size=500))
    assert np.median(abs(mapped(a)[1] - mapped(b)[1])) < 2 * np.median(abs(a - b))


@pytest.mark.parametrize("n_rows", [1, 2, 3, 7])
def test_a_few_rows_of_anything_have_a_map(n_rows):
    table = np.column_stack([column[:n_rows] for column, _ in COLUMNS.values()] + [np.zeros(n_rows)])
    model = RBM(2, n_iter=2, visible="quantile", random_state=0).fit(table)
    assert np.isfinite(model.score(table + 1))
    assert np.isfinite(model.sample(50)).all()


def test_a_tail_ends_where_its_type_does():
    column = np.clip(np.rint(235 + 7 * X), 0, 254).astype(np.uint8)[:, None]
    drawn = quick(column, RBM, n_components=2).sample(20_000, random_state=0)
    assert (drawn.dtype, drawn.max()) == (np.uint8, 255)
    assert drawn.min() > 150


def dated_frame():
    return pd.DataFrame(
        {
            "x": X,
            "day": DAYS,
            "date": DAYS.dt.date,
            "local": DAYS.dt.tz_localize("Europe/Paris"),
            "month": DAYS + pd.offsets.MonthEnd(0),
            "minute": DAYS.dt.as_unit("ns") + pd.to_timedelta(rng(1).integers(1440, size=500), "min"),
            "wait": pd.to_timedelta(np.rint(np.exp(6 + X)), "s"),
            "digits": DAYS.dt.strftime("%Y%m%d").astype(int),
        }
    )


def test_dates_and_durations_are_modelled_and_come_back_as_such(tmp_path):
    table = dated_frame()
    quick(table).save(tmp_path / "model")
    model = load(tmp_path / "model")
    drawn = model.sample(1000, random_state=0)
    gappy = table.mask(np.eye(500, 8, dtype=bool)).astype({"digits": "Int64"})
    filled = model.impute(gappy)
    assert drawn.dtypes.equals(table.dtypes)
    assert filled.dtypes.equals(gappy.dtypes)
    assert filled[8:].equals(gappy[8:])
    for result in drawn, filled, model.reconstruct(table):
        assert all((result[name] == result[name].dt.normalize()).all() for name in ("day", "local"))
        assert result.month.dt.is_month_end.all()
        assert (result.minute.dt.second == 0).all()
        assert {type(date) for date in result.date} == {dt.date}
        assert (result.wait >= pd.Timedelta(0)).all()
        digits = pd.to_datetime(result.digits.astype(int).astype(str), format="%Y%m%d")  # or else it raises
        assert min(result.x.corr(days.astype(int)) for days in (result.day, result.local, digits)) > 0.8
    assert abs(filled.day[1] - table.day[1]) < pd.Timedelta(days=40)
    assert model.score(table.assign(local=table.local.dt.tz_convert("UTC"), day=table.day.astype(str))) == model.score(
        table
    )
    spring = model.sample(50, given={"day": ("2024-03-01", dt.date(2024, 5, 31)), "digits": (20240230, None)})
    assert spring.day.between("2024-03-01", "2024-05-31").all()


def test_dates_in_polars_arrow_and_numpy_keep_their_types():
    table = dated_frame()[["x", "day", "wait"]].mask(np.eye(500, 3, dtype=bool))
    frame = pl.DataFrame({name: table[name].dt.as_unit("us").to_numpy() for name in ("day", "wait")})
    frame = frame.with_columns(date=pl.col("day").dt.date(), local=pl.col("day").dt.replace_time_zone("Asia/Tokyo"))
    model = RBM(4, n_iter=1).fit(frame)
    for result in model.sample(500, gaps=False), model.impute(frame):
        assert result.schema == frame.schema
        assert result.null_count().sum_horizontal().item() == 0
        assert (result["local"].dt.hour() == 0).all()
    assert model.impute(frame)[3:].equals(frame[3:])
    array = table[["day"]].to_numpy()
    model = RBM(4, n_iter=1).fit(array)
    assert model.sample(5).dtype == model.impute(array).dtype == array.dtype
    assert_array_equal(model.impute(array)[2:], array[2:])
    pytest.importorskip("pyarrow")
    arrow = table.convert_dtypes(dtype_backend="pyarrow").assign(date=lambda x: x.day.astype("date32[pyarrow]"))
    filled = RBM(4, n_iter=1).fit(arrow).impute(arrow)
    assert filled.dtypes.equals(arrow.dtypes)
    assert filled.notna().all(axis=None)


def test_a_date_is_a_number_to_a_predictor():
    assert DBNRegressor(n_iter=100, random_state=0).fit(DAYS.to_frame("day"), X).score(DAYS.to_frame("day"), X) > 0.9


def test_a_column_that_changes_between_dates_and_others_is_named():
    table = dated_frame()
    model = RBM(2, n_iter=0).fit(table)
    for change, message in [
        ({"day": 5}, "'day' must hold dates, but it holds"),
        ({"day": "soon"}, "'day' must hold dates"),
        ({"wait": DAYS}, "'wait' must hold durations"),
        ({"x": DAYS}, "'x' held no dates or durations"),
        ({"local": DAYS}, "'local' had a time zone"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.score(table.assign(**change))
    with pytest.raises(ValueError, match=r"'day' holds dates as text.*to_datetime"):
        RBM().fit(table.assign(day=DAYS.astype(str)))
