import numpy as np
import pandas as pd
import pytest

import lazyjt
from lazyjt.learning.columns import read_columns
from lazyjt.learning.fitting import fit

ROWS = 120
NOISE = np.random.default_rng(0).normal(size=ROWS)


def read(cells, name="a", kinds=None):
    columns, skipped = read_columns(pd.DataFrame({name: cells, "other": NOISE}), kinds)
    return skipped[name] if name in skipped else getattr(columns[0].variable, "states", "continuous")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (np.arange(ROWS) % 10, tuple(range(10))),
        (np.arange(ROWS) % 11, "continuous"),
        (np.random.default_rng(0).permutation(10**5)[:ROWS], "continuous"),
        (NOISE.astype(object), "continuous"),
        (NOISE > 0, (False, True)),
        ([1, 2, np.nan] * 40, (1, 2)),
        (["None", "NA", "01", None] * 30, ("01", "NA", "None")),
        (pd.Categorical(["low", "high"] * 60, ["low", "mid", "high"]), ("low", "mid", "high")),
        (pd.Categorical(np.arange(ROWS) % 12), tuple(range(12))),
    ],
)
def test_kinds_come_from_dtypes_and_values(cells, expected):
    assert repr(read(cells)) == repr(expected)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("a", [f"p{i}" for i in range(ROWS)], "identifier"),
        ("a", np.random.default_rng(0).permutation(ROWS), "identifier"),
        ("PatientId", np.arange(ROWS) ** 2, "identifier"),
        ("a", pd.date_range("2020", periods=ROWS), "dates"),
        ("a", [f"2020-03-{1 + i % 20:02}" for i in range(ROWS)], "dates"),
        ("a", [f"{1 + i % 20}/3/2020 10:00" for i in range(ROWS)], "dates"),
        ("a", NOISE.astype(str), "numbers as text"),
        ("a", [None] * ROWS, "no values"),
    ],
)
def test_useless_columns_are_skipped_with_a_message(name, cells, reason):
    with pytest.warns(UserWarning, match=f"{name}.*{reason}"):
        net = fit(pd.DataFrame({name: cells, "other": NOISE}))
    assert list(net.variables) == ["other"]
    assert reason in str(net.copy().report)


def test_states_that_look_alike_are_kept_with_a_warning():
    with pytest.warns(UserWarning, match="'Male ', 'male'"):
        net = fit(pd.DataFrame({"sex": ["male", "female", "Male "] * 5}))
    assert net.variables["sex"].size == 3


def test_a_column_that_varies_only_in_its_last_digits_can_be_queried():
    net = fit(pd.DataFrame({"x": NOISE, "one": 1 + 1e-15 * NOISE}))
    assert lazyjt.LazyPropagation(net).query({"x": 0.3})["one"].mean() == pytest.approx(1, abs=1e-12)


def test_kinds_can_be_overridden():
    assert read(np.arange(ROWS), kinds={"a": "continuous"}) == "continuous"
    assert read(np.arange(ROWS) % 12, kinds={"a": "discrete"}) == tuple(range(12))
    assert read(["x"] * ROWS, kinds={"a": lazyjt.DiscreteVariable("a", ["y", "x"])}) == ("y", "x")
    assert read(NOISE, kinds={"a": "skip"}) == "as asked"


@pytest.mark.parametrize(
    ("cells", "kinds", "message"),
    [
        (["?", *map(str, NOISE[1:])], None, "holds numbers, but also '\\?'"),
        ([np.inf, *NOISE[1:]], None, "inf in row 0"),
        (NOISE * 1e-200, None, "smaller unit"),
        ([[1]] * ROWS, None, "numbers or labels"),
        (["x"] * ROWS, {"a": "continuous"}, "must hold numbers"),
        (NOISE, {"a": "continous"}, "Did you mean 'continuous'"),
        (NOISE, {"b": "discrete"}, "no column"),
    ],
)
def test_bad_columns_are_named(cells, kinds, message):
    with pytest.raises(lazyjt.LazyJTError, match=message):
        read(cells, kinds=kinds)


@pytest.mark.parametrize(
    "frame", [np.eye(3), pd.DataFrame({"a": []}), pd.DataFrame([[1, 2]], columns=["a", "a"])]
)
def test_bad_frames_are_refused(frame):
    with pytest.raises(lazyjt.ModelError, match="The data"):
        fit(frame)
