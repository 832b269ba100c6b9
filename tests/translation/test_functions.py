"""Users' functions that could mislead tracing, recognition or freezing."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from lazyjt import LazyPropagation, ModelError, freeze
from tests.translation.closed_forms import Exact, network


def test_a_term_that_is_zero_at_most_magnitudes_is_kept():
    total = Exact(lambda a, b, kelvin: a + b + np.interp(kelvin, [280, 290, 300], [0, 10, 0]))
    net = network(A=stats.gamma(2), B=stats.gamma(3), C=stats.norm(290, 3), T=(total, "A", "B", "C"))
    assert LazyPropagation(net).query({"C": 290.0}, ["T"])["T"].mean() == pytest.approx(15)


def test_a_dict_of_probabilities_is_refused():
    net = network(X=stats.norm(), y=(lambda x: {0: expit(-x), 1: expit(x)}, "X"))
    with pytest.raises(ModelError, match="list of 2 arrays"):
        LazyPropagation(net).query()


@pytest.mark.parametrize("high", [0.78, 0.7601])
def test_a_window_between_the_roots_of_a_parabola(high):
    def inside(x):
        return (x - 0.76) * (x - high) < 0

    net = network(X=stats.norm(), d=(lambda x: [~inside(x), inside(x)], "X"))
    assert LazyPropagation(net).query()["d"][1] == pytest.approx(stats.norm.cdf(high) - stats.norm.cdf(0.76))


def test_a_narrow_component_survives_freezing():
    mixture = stats.Mixture([stats.Normal(), stats.Normal(mu=0.5, sigma=0.01)], weights=[0.8, 0.2])
    points = np.linspace(-3, 3, 601)
    found = LazyPropagation(freeze(network(X=mixture))).query()["X"].cdf(points)
    assert found == pytest.approx(mixture.cdf(points), abs=1e-3)
