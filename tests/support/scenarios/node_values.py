"""Values that must pass between nodes unchanged. Tests push this file as part of a workflow."""

import datetime
from zoneinfo import ZoneInfo

import numpy
import pandas


def create_tables():
    days = pandas.date_range("2024-01-01", periods=3, tz="Europe/Paris", unit="s")
    plain = pandas.DataFrame({"name": ["a", "b", None], 2024: [1.5, 2.5, 9.0], "day": days})
    objects = {"lists": [[1], [2, 3], []], "dicts": [{"a": 1}, {"b": 2}, None], "big": [2**60 + 1, None, 1]}
    objects |= {"texts": ["a", "b", "c"], "dates": list(days.date), "arrays": [numpy.ones(2)] * 3}
    ranks = pandas.Categorical([3, None, 1], categories=[3, 2, 1], ordered=True)
    categorized = plain.assign(
        band=pandas.cut(plain[2024], 2), rank=ranks, n=pandas.array([1, None, 2]), gap=days - days[0]
    )
    return [
        *(
            plain,
            pandas.DataFrame(objects, dtype=object),
            categorized,
            plain.set_axis(days)[:2],
            plain[[]],
            plain[:0],
            plain[::2],
        ),
        *(plain.describe(include="all"), plain.iloc[0], plain[[2024, 2024]], plain.set_index(["name", "day"])),
        categorized.groupby("band", observed=False).agg({2024: ["min", "max"]}),
        plain.set_axis(pandas.period_range("2024-01", periods=3, freq="M")),
        *(plain.T, pandas.Series([1, 2]), pandas.DataFrame(), pandas.DataFrame([[1, 2]]), categorized[:0]),
    ]


def create_datetimes():
    paris = datetime.datetime(2024, 1, 2, tzinfo=ZoneInfo("Europe/Paris"))
    standard_values = [paris, paris.date(), paris.time(), datetime.timedelta(days=1, microseconds=1)]
    library_values = [
        pandas.Timestamp("2024-01-02 00:00:00.000000001", tz="Asia/Tokyo"),
        pandas.Timedelta(5),
        pandas.NaT,
    ]
    return [
        *standard_values,
        *library_values,
        pandas.NA,
        numpy.datetime64("2024-01-02", "ns"),
        numpy.timedelta64(5, "ns"),
    ]


def assert_unchanged(actual_tables, actual_datetimes):
    for actual, expected in zip(actual_tables, create_tables(), strict=True):
        assert_equal = pandas.testing.assert_frame_equal if expected.ndim == 2 else pandas.testing.assert_series_equal
        assert_equal(actual, expected, check_exact=True)
    assert repr(actual_datetimes) == repr(create_datetimes())
