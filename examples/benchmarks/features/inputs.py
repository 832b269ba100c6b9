"""Seeded inputs of any size. Networks have a bounded width, so that their job grows linearly."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import lazyjt
from examples.benchmarks import networks
from lazyjt import LinearGaussian, MoTBF

NEIGHBOURS = "level(A), next(A, B), level(B)"


def _earlier(child, rng, window=3):
    return (child - 1 - rng.permutation(min(child, window))[:2]).tolist()


def discrete(count):
    return networks.random_network(count, 0, window=5)


def wide(count):
    """Too wide for a junction tree."""
    return networks.random_network(count, 0, window=200)


def markov(count):
    net, rng = lazyjt.MarkovNetwork(), np.random.default_rng(0)
    for node in range(count):
        net.add_discrete(f"v{node}", ["s0", "s1"])
        for other in _earlier(node, rng):
            net.add_factor([f"v{other}", f"v{node}"], rng.uniform(0.5, 1.5, (2, 2)))
    return net


def density(rng, terms=4):
    return MoTBF.polynomial(rng.uniform(0.1, 1, terms), (0, 1)).normalized()


def motbf(count):
    net, rng = lazyjt.BayesianNetwork(), np.random.default_rng(0)
    for child in range(count):
        parents = [f"v{parent}" for parent in _earlier(child, rng)]
        rows = np.reshape([density(rng) for _ in range(2 ** len(parents))], (2,) * len(parents))
        net.add_continuous(f"v{child}", rows.tolist(), parents, {parent: [0.5] for parent in parents})
    return net


def gaussian(count):
    net, rng = lazyjt.BayesianNetwork(), np.random.default_rng(0)
    for child in range(count):
        slopes = {f"v{parent}": rng.uniform(-0.5, 0.5) for parent in _earlier(child, rng)}
        net.add_continuous(f"v{child}", LinearGaussian(rng.normal(), slopes, std=1), list(slopes))
    return net


def callables(count):
    """A non-linear chain, each link with a discrete child."""
    net = lazyjt.BayesianNetwork()
    net.add_continuous("v0", stats.norm())
    for child in range(1, count):
        if child % 2:
            net.add_discrete(f"v{child}", ["s0", "s1"], lambda x: [expit(x), expit(-x)], [f"v{child - 1}"])
        else:
            net.add_continuous(f"v{child}", lambda x: stats.norm(np.tanh(x), 0.8), [f"v{child - 2}"])
    return net


def total(count):
    """A deterministic sum of independent terms."""
    net = lazyjt.BayesianNetwork()
    for term in range(1, count):
        net.add_continuous(f"v{term}", stats.gamma(2 + term % 3))
    net.add_deterministic("v0", lambda *terms: sum(terms), list(net.variables))
    return net


def noisy_or(count):
    net, rng = lazyjt.BayesianNetwork(), np.random.default_rng(0)
    for cause in range(1, count):
        net.add_discrete(f"v{cause}", ["s0", "s1"], [1 - 1 / count, 1 / count])
    gate = lazyjt.NoisyMax.noisy_or(rng.uniform(0.1, 0.9, count - 1), leak=0.01)
    net.add_discrete("v0", ["s0", "s1"], gate, list(net.variables))
    return net


@cache
def built(model, count):
    """A model that the cases share."""
    return model(count)


def cases(net, rows):
    """Values for a tenth of the variables."""
    rng = np.random.default_rng(0)

    def column(variable):
        return rng.choice(variable.states, rows) if hasattr(variable, "states") else rng.random(rows)

    names = [f"v{number}" for number in range(1, len(net.variables), 10)]
    return pd.DataFrame({name: column(net.variables[name]) for name in names})


def evidence(net):
    return cases(net, 1).iloc[0].to_dict()


@cache
def table(rows, columns=6):
    """A chain of non-linear dependences, with every third column a label."""
    rng, frame = np.random.default_rng(0), {}
    values = rng.normal(size=rows)
    for column in range(columns):
        values = np.tanh(values) + rng.normal(0, 0.5, rows)
        frame[f"v{column}"] = np.where(values > 0, "high", "low") if column % 3 == 2 else values
    return pd.DataFrame(frame)


def with_gaps(frame):
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)


def series(entities):
    level = np.sin(np.arange(entities) / 8) + np.random.default_rng(0).normal(0, 0.1, entities)
    steps = pd.DataFrame({"from": range(entities - 1), "to": range(1, entities)})
    return lazyjt.Database(with_gaps(pd.DataFrame({"level": level})), {"next": steps})


@cache
def relational_model():
    return lazyjt.fit_relational(series(500), [NEIGHBOURS], components=8, rounds=0)


def pieces(count):
    """A MoTBF of that many cubic pieces."""
    values = np.random.default_rng(0).uniform(0.9, 1, (count, 4))
    return MoTBF.from_nodes(np.linspace(0, 1, count + 1), values)
