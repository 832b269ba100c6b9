import itertools

import numpy as np
import pandas as pd
import pytest

import lazyjt
from lazyjt.learning.columns import encode, read_columns
from lazyjt.learning.expectation import Expectation
from lazyjt.learning.fitting import fit
from lazyjt.learning.gated import Gated
from lazyjt.learning.gates import Steps
from lazyjt.learning.samples import complete_sample


def test_expected_counts_equal_brute_force():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(200, 4)).cumsum(axis=1) % 2)
    columns, parents = read_columns(frame)[0], [(), (0,), (0,), (1, 2)]
    cells = encode(columns, frame)
    nodes = [
        Gated((Steps.of_states(2),) * len(own), 0, 1.0).fit(
            complete_sample(columns, cells[:, :15], (child, *own))
        )
        for child, own in enumerate(parents)
    ]
    cells[:3][rng.random((3, 200)) < 0.5] = np.nan
    worlds = np.array(list(itertools.product([0.0, 1.0], repeat=4))).T
    joint = np.exp(
        sum(node.log_density(worlds[[child, *parents[child]]]) for child, node in enumerate(nodes))
    )
    weights = joint * ((cells[:, :, None] == worlds[:, None]) | np.isnan(cells)[:, :, None]).all(axis=0)
    posterior = (weights / weights.sum(axis=1, keepdims=True)).sum(axis=0)

    log_likelihood, samples = Expectation(columns, cells, parents).step(nodes, seed=0)
    assert log_likelihood == pytest.approx(np.log(weights.sum(axis=1)).sum())
    for child, sample in enumerate(samples):
        powers, family = 2 ** np.arange(len(sample.cells)), [child, *parents[child]]
        expected = np.bincount((powers @ worlds[family]).astype(int), posterior)
        assert np.bincount((powers @ sample.cells).astype(int), sample.weights) == pytest.approx(expected)


@pytest.mark.parametrize("forms", [["gaussian"], ["motbf", "smooth"]])
def test_removes_the_bias_of_cells_that_are_missing_for_a_seen_reason(forms):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    y = x + rng.normal(0, 0.7, 4000)
    frame = pd.DataFrame({"x": np.where((y > 0) & (rng.random(4000) < 0.8), np.nan, x), "y": y})
    assert frame.x.mean() < -0.35
    marginal = lazyjt.LazyPropagation(fit(frame, [("x", "y")], forms=forms)).query()["x"]
    assert (marginal.mean(), marginal.std()) == pytest.approx((0, 1), abs=0.06)


def test_a_narrow_dependence_stays_narrow():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame((rng.normal(size=(2000, 3)) * [1, 0.01, 0.01]).cumsum(axis=1))
    net = fit(frame.mask(rng.random(frame.shape) < 0.3), [(0, 1), (1, 2)])
    assert [net.conditionals[name].rows.item().std for name in range(3)] == pytest.approx(
        [1, 0.01, 0.01], rel=0.08
    )


def test_learns_from_a_family_that_is_never_complete():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 1500))
    first = np.arange(1500) % 2 == 0
    frame = pd.DataFrame(
        {"a": np.where(first, a, np.nan), "b": np.where(first, np.nan, b), "c": a - b + noise}
    )
    row = fit(frame, [("a", "c"), ("b", "c")], forms=["gaussian"]).conditionals["c"].rows.item()
    assert row.coefficients == pytest.approx({"a": 1, "b": -1}, abs=0.15)
