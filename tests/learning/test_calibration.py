import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lazyjt
from lazyjt.learning.fitting import fit

EXACT = ["motbf", "smooth"]
EDGES = [("a", "c"), ("b", "c")]
NOISE = 0.012


def table(relation, rows, seed, noise=NOISE):
    rng = np.random.default_rng(seed)
    a, b = rng.gamma(12, 1, (2, rows))
    return pd.DataFrame({"a": a, "b": b, "c": relation(a, b) * rng.lognormal(0, noise, rows)})


def coverage(net, test, name):
    posteriors = lazyjt.LazyPropagation(net).query_batch(test.drop(columns=name), [name])[name]
    return np.mean(abs(posteriors.cdf(test[name]) - 0.5) < 0.45)


@pytest.fixture(scope="module")
def product():
    return fit(table(np.multiply, 2000, 0), forms=EXACT)


@pytest.mark.parametrize("name", "abc")
def test_intervals_are_calibrated_for_every_term_of_a_product(product, name):
    assert 0.84 < coverage(product, table(np.multiply, 150, 1), name) < 0.96


@pytest.mark.parametrize("relation", [np.add, np.divide, lambda a, b: a / b**2])
def test_a_ridge_comes_close_to_the_true_density(relation):
    net, test = fit(table(relation, 2000, 0), EDGES, forms=EXACT), table(relation, 40, 1)
    engine = lazyjt.LazyPropagation(net)
    found = engine.query_batch(test, []).log_evidence - engine.query_batch(test[["a", "b"]], []).log_evidence
    truth = stats.lognorm(NOISE, scale=relation(test.a, test.b)).logpdf(test.c)
    assert "ridge" in net.report.nodes["c"].detail
    assert (truth - found).mean() < 0.3


def test_the_child_of_an_exact_relation_is_calibrated():
    net = fit(table(np.divide, 2000, 0, noise=0), EDGES, forms=EXACT)
    assert 0.84 < coverage(net, table(np.divide, 400, 1, noise=0), "c") < 0.96


def test_a_ridge_saves_loads_and_answers_exactly_as_before(product, tmp_path):
    lazyjt.save(product, tmp_path / "net.json")
    before, after = (
        lazyjt.LazyPropagation(net).query({"c": 140.0})
        for net in (product, lazyjt.load(tmp_path / "net.json"))
    )
    assert any("ridge" in node.detail for node in product.report.nodes.values())
    assert (before.log_evidence, before["a"].mean()) == (after.log_evidence, after["a"].mean())


def echoes(rows, seed):
    """Two readings of x that share most of their error."""
    x, shared, first, second = np.random.default_rng(seed).normal(size=(4, rows))
    return pd.DataFrame({"x": 3 * x, "y": 3 * x + shared + first / 3, "z": 3 * x + shared + second / 3})


@pytest.mark.parametrize("forms", [EXACT, ["gaussian"]])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_errors_that_go_together_without_an_edge_do_not_narrow_intervals(forms, missing):
    frame = echoes(1000, 0)
    frame = frame.mask(np.random.default_rng(2).random(frame.shape) < missing)
    net = fit(frame, [("x", "y"), ("x", "z")], forms=forms)
    assert 0.84 < coverage(net, echoes(600, 1), "x") < 0.95  # each conditional's best fit gives 77%


def test_a_total_that_is_off_by_a_step_of_rounding_is_covered():
    train, test = (table(np.add, rows, seed, noise=0).round(1) for rows, seed in [(1500, 0), (400, 1)])
    assert coverage(fit(train, EDGES), test, "c") > 0.85


@pytest.mark.parametrize("sign", [1, -1])
def test_a_pile_at_one_end_lies_within_the_interval(sign):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": sign * rng.gamma(2, 3000, 1500) * (rng.random(1500) > 0.25)})
    assert 0.05 < lazyjt.LazyPropagation(fit(frame)).query()["x"].cdf(0.0) < 0.95


def test_a_ridge_leaves_the_tree_small_beside_a_column_of_many_states():
    frame = table(np.multiply, 2000, 0).assign(g=np.arange(2000) % 12).astype({"g": "category"})
    edges = [*EDGES, ("g", "a"), ("g", "b"), ("g", "d"), ("c", "d")]
    net = fit(frame.assign(d=frame.c > 140), edges, forms=EXACT)
    assert lazyjt.LazyPropagation(net).tree.total_size < 2**25
