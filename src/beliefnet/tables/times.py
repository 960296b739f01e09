"""Dates and durations as seconds, and back. A date counts from 1970 by the clock on the wall, in its own time zone.

Their types are "date", and pandas' names such as "datetime64[us, Europe/Paris]" and "timedelta64[ns]".
"""

import datetime
import math
from typing import Any

import numpy as np
import pandas as pd

from beliefnet.arrays import Array, Doubles

KINDS = "datetime64", "datetime", "date", "timedelta64", "timedelta"  # as pandas infers them
TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # in a second
FIRST_SECOND, LAST_SECOND = -62_135_510_400, 253_402_128_000  # within the years 1 to 9999, in any time zone


def as_seconds(series: pd.Series, kind: str, known: str | None, title: str) -> tuple[Doubles, str]:
    """With the column's type. One that is `known` from training says how to read text, and in which zone."""
    is_duration = (known or kind).startswith("timedelta")
    wanted = "durations" if is_duration else "dates"
    try:
        if kind not in (*KINDS, "string") or (kind != "string" and kind.startswith("timedelta") != is_duration):
            raise ValueError(f"it holds {series.dropna().iloc[0]!r}")
        times = _parsed(series, is_duration)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{title} must hold {wanted}, but {str(error).splitlines()[0]:.200}.") from error
    if not is_duration and known and (times.dt.tz is None) != (_zone(known) is None):
        cure = "tz_localize(None)" if times.dt.tz else "tz_localize"
        raise ValueError(
            f"{title} had {'no' if times.dt.tz else 'a'} time zone in training. Match that with .dt.{cure}."
        )
    if not is_duration and times.dt.tz is not None:
        times = times.dt.tz_convert(_zone(known) if known else _nameable(times.dt.tz))
    are_days = kind == "date" and not any(isinstance(cell, datetime.datetime) for cell in series.dropna()[:100])
    name, ticks = (
        "date" if are_days else str(times.dtype),
        (times if is_duration else times.dt.tz_localize(None)).to_numpy(),
    )
    whole, parts = np.divmod(ticks.view(np.int64), TICKS[times.dt.unit])
    return np.where(np.isnat(ticks), np.nan, whole + parts / TICKS[times.dt.unit]), name


def parsed_time(value: Any, name: str) -> float:
    """One value for a column of that type, or NaN if it is none. Without a time zone, it is in the column's."""
    if not isinstance(value, str | datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64):
        return math.nan
    try:
        if name.startswith("timedelta"):
            return float(pd.Timedelta(value) / pd.Timedelta(seconds=1))
        time = pd.Timestamp(value)
        time = time.tz_convert(_zone(name)).tz_localize(None) if time.tz else time
        return float((time.to_datetime64() - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    except (ValueError, TypeError, OverflowError):
        return math.nan


def from_seconds(seconds: Doubles, name: str) -> Any:
    """One of pandas' arrays or, for the type "date", an array of objects."""
    ticks = as_ticks(seconds, name)
    if name == "date":
        return ticks.astype(object)
    if (zone := _zone(name)) is None:
        return pd.array(ticks)
    return pd.array(ticks).tz_localize(zone, ambiguous=np.ones(len(ticks), bool), nonexistent="shift_forward")


def as_ticks(seconds: Doubles, name: str) -> Array:
    """NumPy's dates or durations, within the range of their type. A float holds a date only to the microsecond."""
    is_duration, unit = (
        name.startswith("timedelta"),
        "s" if name == "date" else name.split("[")[1].split(",")[0].rstrip("]"),
    )
    farthest, finest = 9.2e18 / TICKS[unit], TICKS[unit] if is_duration else min(TICKS[unit], TICKS["us"])
    known = np.nan_to_num(seconds.astype(float)).clip(-farthest, farthest)
    whole, parts = np.divmod(known if is_duration else known.clip(FIRST_SECOND, LAST_SECOND), 1)
    ticks = whole.astype(np.int64) * TICKS[unit] + np.rint(parts * finest).astype(np.int64) * (TICKS[unit] // finest)
    times = np.where(np.isnan(seconds), np.iinfo(np.int64).min, ticks).view(f"{'m' if is_duration else 'M'}8[{unit}]")
    return times.astype("M8[D]") if name == "date" else times


def for_polars(seconds: Doubles, name: str, title: str) -> Any:
    import polars as pl

    if (zone := _zone(name)) is None:
        return pl.Series(title, as_ticks(seconds, name))
    in_utc = from_seconds(seconds, name).tz_convert(None).to_numpy()
    return pl.Series(title, in_utc).dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))


def from_polars(column: Any) -> pd.Series:
    """Without the need for Arrow."""
    if type(column.dtype).__name__ == "Date":
        return pd.Series(column.to_numpy().astype(object), dtype=object)
    series, zone = pd.Series(column.to_numpy()), getattr(column.dtype, "time_zone", None)
    return series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series


def _parsed(series: pd.Series, is_duration: bool) -> pd.Series:
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind in "Mm":
        series = series.array.__arrow_array__().to_pandas()
    if is_duration:
        return pd.to_timedelta(series)
    if series.dtype.kind == "M":
        return series
    is_aware = getattr(series.dropna().iloc[0], "tzinfo", None) is not None
    return pd.to_datetime(series, utc=is_aware, format="ISO8601" if isinstance(series.dropna().iloc[0], str) else None)


def _zone(name: str) -> Any:
    return getattr(pd.api.types.pandas_dtype(name), "tz", None) if "," in name else None


def _nameable(zone: Any) -> Any:
    """A file holds a zone by its name, which some lack."""
    try:
        return pd.DatetimeTZDtype(tz=str(zone)).tz
    except (KeyError, ValueError, TypeError):
        return "UTC"
