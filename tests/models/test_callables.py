"""Faulty distributions and functions get errors that name the variable and its parents' values."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import lazyjt
from lazyjt import ModelError


@pytest.fixture
def net():
    net = lazyjt.BayesianNetwork()
    net.add_discrete("S", ["a", "b"], [0.5, 0.5])
    net.add_continuous("X", stats.norm())
    return net


def add(net, kind, function):
    if kind == "discrete":
        net.add_discrete("Y", [0, 1], function, parents=["S", "X"])
    else:
        getattr(net, f"add_{kind}")("Y", function, parents=["S", "X"])


@pytest.mark.parametrize("evidence", [{}, {"Y": 1}, {"X": -4.0}])
@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("continuous", lambda s, x: stats.norm({"a": 0}[s] + x)),
        ("continuous", lambda s, x: stats.norm(np.sqrt(x))),
        ("continuous", lambda s, x: stats.norm(0, x)),
        ("continuous", lambda s, x: stats.Normal(mu=np.where(x < -3.5, np.nan, x), sigma=1)),
        ("continuous", lambda s, x: stats.norm(np.zeros(3))),
        ("continuous", lambda s, x: stats.poisson(np.exp(x))),
        ("continuous", lambda s, x: x),
        ("discrete", lambda s, x: [x, 1 - x]),
        ("discrete", lambda s, x: [0.5, 0.6 + x**2]),
        ("discrete", lambda s, x: [x * 0 + 1]),
        ("deterministic", lambda s, x: np.log(x)),
        ("deterministic", lambda s, x: np.stack([x, x])),
        ("deterministic", lambda s, x: None),
    ],
)
def test_a_faulty_function(net, kind, function, evidence):
    add(net, kind, function)
    with pytest.raises(ModelError, match=r"'Y'.*'S' = '[ab]'.*'X' (=|from) -?\d"):
        lazyjt.LazyPropagation(net).query(evidence)


def test_a_function_for_single_numbers_gets_advice(net):
    add(net, "continuous", lambda s, x: stats.norm(math.exp(x)))
    with pytest.raises(ModelError, match="come as arrays"):
        lazyjt.LazyPropagation(net).query()


def test_a_function_may_be_undefined_where_its_parents_never_are(net):
    add(net, "continuous", lambda s, x: stats.norm(0, 10 + x))
    assert lazyjt.LazyPropagation(net).query()["Y"].var() == pytest.approx(101, rel=1e-6)


@pytest.mark.parametrize(
    "density",
    [
        stats.norm(0, -1),
        stats.norm([0, 1]),
        stats.poisson(1),
        "normal",
        [stats.norm()],
        lambda s: stats.norm(),
    ],
)
def test_a_faulty_density_is_refused_at_once_and_leaves_the_network_alone(net, density):
    with pytest.raises(ModelError, match="'Y'"):
        net.add_continuous("Y", density if callable(density) else [density] * 2, parents=["S", "X"])
    assert list(net.variables) == ["S", "X"]


def test_a_function_of_discrete_parents_makes_a_table(net):
    net.add_discrete("Y", [0, 1], lambda s: [0.25, 0.75] if s == "a" else [1, 0], parents=["S"])
    assert net.conditionals["Y"].table.tolist() == [[0.25, 0.75], [1, 0]]


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("deterministic", lambda s, x: np.max([x, 2 * x])),
        ("continuous", lambda s, x: stats.norm(x - np.mean(x))),
        ("discrete", lambda s, x: softmax(np.stack([x, -x]))),
    ],
)
def test_a_function_that_reduces_whole_arrays(net, kind, function):
    add(net, kind, function)
    with pytest.raises(ModelError, match=r"'Y'.*element by element"):
        lazyjt.LazyPropagation(net).query()


@pytest.mark.parametrize(
    ("function", "mean"),
    [(lambda s, x: np.sum([x > 0, x > 0], axis=0), 1.0), (lambda s, x: (x > 0) + (x > 0), 0.5)],
)
def test_truth_values_add_as_in_numpy(net, function, mean):
    add(net, "deterministic", function)
    assert lazyjt.LazyPropagation(net).query()["Y"].mean() == pytest.approx(mean, abs=1e-6)


class Ramp(stats.rv_continuous):
    def _pdf(self, x, slope):
        return slope * x


@pytest.mark.parametrize(("parents", "splits"), [(["N"], None), (["X"], {"X": [0.0]}), (["N", "X"], None)])
def test_histograms_in_a_list_are_not_shifted_by_their_parents(net, parents, splits):
    histograms = [stats.rv_histogram((counts, [0, 1, 2]), density=False) for counts in ([3, 1], [1, 1])]
    net.add_discrete("N", [5, 7], [0.5, 0.5])
    net.add_continuous("Y", histograms, parents, splits)
    assert lazyjt.LazyPropagation(net).query()["Y"].mean() == pytest.approx(0.875, abs=1e-6)


def test_a_family_in_a_list_takes_only_the_continuous_parents(net):
    net.add_discrete("N", [5, 7], [0.5, 0.5])
    net.add_continuous("Y", [stats.norm, stats.expon], ["N", "X"])
    assert lazyjt.LazyPropagation(net).query({"X": 2.0})["Y"].mean() == pytest.approx(2.5, abs=1e-6)


def test_a_users_own_density_must_integrate_to_one(net):
    with pytest.raises(ModelError, match=r"'Y' integrates to 0\.5,"):
        net.add_continuous("Y", Ramp(a=0, b=1)(1.0))
    net.add_continuous("Y", Ramp(a=0, b=1)(slope=2.0, loc=1e6, scale=1e-3))
    assert lazyjt.LazyPropagation(net).query({"Y": 1e6 + 5e-4}).log_evidence == pytest.approx(math.log(1e3))


@pytest.mark.parametrize("density", [stats.norm([1.0], [2.0]), stats.multivariate_normal(0, 1)])
def test_arrays_of_one_number_are_refused_clearly(net, density):
    with pytest.raises(ModelError, match="The density of 'Y'"):
        net.add_continuous("Y", density)
