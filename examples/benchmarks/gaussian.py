"""Time pgmpy's four Gaussian networks beside its own `predict`, with a third of the variables observed.

    python examples/benchmarks/gaussian.py

Both give every hidden variable's mean; pgmpy rounds its covariances, so they agree only roughly. Each time is
the median of 25 cases. A "new pattern" observes other variables each time, and "new values" the same ones.
The batch has 10,000 rows.
"""

import json
import statistics
import time

import numpy as np
from networks import path_of
from pgmpy.factors.continuous import LinearGaussianCPD
from pgmpy.models import LinearGaussianBayesianNetwork
from tabulate import tabulate

import lazyjt

CASES, ROWS = 25, 10_000


def load(name):
    described = json.loads(path_of(name).with_name(f"{name}.json").read_text())
    model = LinearGaussianBayesianNetwork(described["arcs"])
    model.add_nodes_from(described["nodes"])
    for node, cpd in described["cpds"].items():
        beta = [cpd["coefficients"][term][0] for term in ("(Intercept)", *cpd["parents"])]
        model.add_cpds(LinearGaussianCPD(node, beta, cpd["variance"][0] ** 0.5, cpd["parents"]))
    return model


def milliseconds(function, cases):
    times = []
    for case in cases:
        start = time.perf_counter()
        function(case)
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


def measure(name):
    model, rng = load(name), np.random.default_rng(0)
    engine = lazyjt.LazyPropagation(lazyjt.from_pgmpy(model))
    table = engine.query().sample(ROWS, rng=rng)
    patterns = [rng.permutation(table.columns)[: table.shape[1] // 3] for _ in range(CASES)]
    changing = [table.iloc[[i]][columns] for i, columns in enumerate(patterns)]
    batch = table[patterns[0]]

    def means(evidence):
        return {name: found.mean() for name, found in engine.query(evidence).items() if name not in evidence}

    expected, found = model.predict(batch), engine.query_batch(batch)
    for hidden in expected.columns.difference(batch.columns):
        np.testing.assert_allclose(found[hidden].mean(), expected[hidden], rtol=0, atol=1e-4)
    return (
        name,
        milliseconds(means, [frame.iloc[0].to_dict() for frame in changing]),
        milliseconds(means, batch.iloc[:CASES].to_dict("records")),
        milliseconds(model.predict, changing),
        milliseconds(engine.query_batch, [batch] * CASES),
        milliseconds(model.predict, [batch] * CASES),
    )


if __name__ == "__main__":
    rows = [measure(name) for name in ("ecoli70", "magic-niab", "magic-irri", "arth150")]
    titles = ["network", "new pattern, ms", "new values", "pgmpy", "batch", "pgmpy's batch"]
    print(tabulate(rows, titles, "github", floatfmt=".3g"))
