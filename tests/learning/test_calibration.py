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
    assert 0.84 < coverage(net, table(np.divide, 150, 1, noise=0), "c") < 0.96


def test_a_ridge_saves_loads_and_answers_exactly_as_before(product, tmp_path):
    lazyjt.save(product, tmp_path / "net.json")
    before, after = (
        lazyjt.LazyPropagation(net).query({"c": 140.0})
        for net in (product, lazyjt.load(tmp_path / "net.json"))
    )
    assert any("ridge" in node.detail for node in product.report.nodes.values())
    assert (before.log_evidence, before["a"].mean()) == (after.log_evidence, after["a"].mean())
