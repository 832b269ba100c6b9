"""Models as statisticians write them, against fine grids."""

import numpy as np
import pytest
from scipy import special, stats

from lazyjt import ImpossibleEvidenceError, Interval, LazyPropagation
from tests.translation.closed_forms import network


def test_weibull_lifetimes_with_unknown_shape_and_scale():
    net, evidence = network(K=stats.gamma(2), S=stats.lognorm(1)), {}
    k, s = np.exp(np.linspace(-5, 3, 401))[:, None], np.exp(np.linspace(-6, 8, 701))
    logs = stats.gamma(2).logpdf(k) + np.log(k) + stats.norm.logpdf(np.log(s)) + 2 * np.log(0.02)
    for i, t in enumerate(2 * np.random.default_rng(0).weibull(1.5, 10)):
        net.add_continuous(i, lambda k, s: stats.weibull_min(k, scale=s), ["K", "S"])
        evidence[i] = t if t < 2 else Interval(2, np.inf)
        logs += -((min(t, 2) / s) ** k) + (t < 2) * (np.log(k / s) + (k - 1) * np.log(t / s))
    found = LazyPropagation(net).query(evidence, ["K"]).log_evidence
    assert found == pytest.approx(special.logsumexp(logs), abs=1e-6)


def test_a_line_through_twenty_points_with_heavy_tailed_noise():
    rng, net = np.random.default_rng(0), network(A=stats.norm(0, 5), B=stats.norm(0, 5))
    a, b, evidence = np.linspace(-2, 4, 301)[:, None], np.linspace(-1, 5, 301), {}
    logs = stats.norm.logpdf(a, 0, 5) + stats.norm.logpdf(b, 0, 5) + 2 * np.log(0.02)
    for i, x in enumerate(rng.normal(size=20)):
        net.add_continuous(i, lambda a, b, x=x: stats.t(4, a + b * x, 0.5), ["A", "B"])
        evidence[i] = 1 + 2 * x + rng.normal() / 2
        logs += stats.t.logpdf(evidence[i], 4, a + b * x, 0.5)
    found = LazyPropagation(net).query(evidence, ["A"]).log_evidence
    assert found == pytest.approx(special.logsumexp(logs), abs=1e-6)


def drift(x, t):
    """The growth model of Kitagawa (1996), whose modes near 0 are narrow and lie beside wide empty pieces."""
    return x / 2 + 25 * x / (1 + x * x) + 8 * np.cos(1.2 * t)


def test_a_mode_that_spills_over_a_mark_is_found():
    rng, net, evidence = np.random.default_rng(0), network(X0=stats.norm(0, 5**0.5)), {}
    grid, step = np.linspace(-26, 26, 2001, retstep=True)
    x, forward = rng.normal() * 5**0.5, stats.norm.pdf(grid, 0, 5**0.5) * step
    for t in range(1, 38):
        x = drift(x, t) + rng.normal()
        y = evidence[f"Y{t}"] = x * x / 20 + rng.normal()
        net.add_continuous(f"X{t}", lambda x, t=t: stats.norm(drift(x, t), 1), [f"X{t - 1}"])
        net.add_continuous(f"Y{t}", lambda x: stats.norm(x * x / 20, 1), [f"X{t}"])
        kept = forward > 1e-30 * forward.max()
        moves = stats.norm.pdf(grid, drift(grid[kept, None], t)) * step
        forward = forward[kept] @ moves * stats.norm.pdf(y, grid * grid / 20)
    assert LazyPropagation(net).query(evidence).log_evidence == pytest.approx(np.log(forward.sum()), abs=1e-6)


def test_a_negative_reading_under_a_log_link():
    net = network(X=stats.norm(), Y=(lambda x: stats.gamma(3, scale=np.exp(x)), "X"))
    with pytest.raises(ImpossibleEvidenceError):
        LazyPropagation(net).query({"Y": -1.0})
