"""The stand-ins against pgmpy's own classes, and against brute force where those go wrong."""

import pickle

import numpy as np
import pandas as pd
import pytest
from networkx import NetworkXError
from pgmpy import inference, models
from pgmpy.factors import factor_product
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD

from lazyjt import AccuracyError, BayesianNetwork, ImpossibleEvidenceError, LazyPropagation, load, to_pgmpy
from lazyjt.pgmpy import BeliefPropagation, VariableElimination, predict, predict_probability

ENGINES = [VariableElimination, BeliefPropagation]


def random_model(seed, count=7):
    rng, net = np.random.default_rng(seed), BayesianNetwork()
    for number in range(count):
        parents = list(map(str, rng.permutation(list(net.variables))[: rng.integers(3)]))
        size, shape = rng.integers(2, 4), [net.variables[parent].size for parent in parents]
        net.add_discrete(f"v{number}", list("abc")[:size], rng.dirichlet(np.ones(size), shape), parents)
    return to_pgmpy(net)


def random_query(seed):
    names = [f"v{number}" for number in np.random.default_rng(seed).permutation(7)]
    return names[:2], {names[2]: "a", names[3]: "b"}


def assert_same(ours, theirs):
    assert (type(ours), ours.variables) == (DiscreteFactor, theirs.variables)
    assert ours.state_names == {name: theirs.state_names[name] for name in theirs.variables}
    np.testing.assert_allclose(ours.values, theirs.values, rtol=1e-10)


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_variable_elimination_agrees_with_pgmpy(seed, undirected):
    model = random_model(seed)
    if undirected:
        factors, model = [cpd.to_factor() * 3 for cpd in model.cpds], models.DiscreteMarkovNetwork()
        model.add_edges_from((a, b) for f in factors for a in f.variables for b in f.variables if a != b)
        model.add_nodes_from([f.variables[0] for f in factors])
        model.add_factors(*factors)
    ours, theirs = VariableElimination(model), inference.VariableElimination(model)
    query = random_query(seed)
    assert_same(ours.query(*query), theirs.query(*query))
    for name, factor in theirs.query(*query, joint=False).items():
        assert_same(ours.query(*query, joint=False)[name], factor)
    if not undirected:
        assert ours.map_query(*query) == theirs.map_query(*query, show_progress=False)
        assert ours.max_marginal(*query) == pytest.approx(theirs.max_marginal(*query, show_progress=False))


@pytest.mark.parametrize("seed", range(4))
def test_calibration_agrees_with_brute_force(seed):
    model = random_model(seed)
    model.add_node("apart")
    model.add_cpds(TabularCPD("apart", 2, [[0.0], [1.0]]))
    joint, engine = factor_product(*[cpd.to_factor() for cpd in model.cpds]), BeliefPropagation(model)
    for calibrate, project in [(engine.calibrate, joint.marginalize), (engine.max_calibrate, joint.maximize)]:
        calibrate()
        assert set(engine.get_clique_beliefs()) == set(engine.get_cliques()) == set(engine.junction_tree)
        assert len(engine.get_sepset_beliefs()) == len(engine.get_cliques()) - 1
        for belief in [*engine.get_clique_beliefs().values(), *engine.get_sepset_beliefs().values()]:
            if belief.variables:
                assert belief == project(set(joint.variables) - set(belief.variables), inplace=False)


@pytest.fixture
def ab():
    net = BayesianNetwork()
    net.add_discrete("A", [0, 1], [0.5, 0.5])
    net.add_discrete("B", [0, 1], [[0.9, 0.1], [0.2, 0.8]], ["A"])
    net.add_discrete("copy", [0, 1], np.eye(2), ["B"])
    return to_pgmpy(net)


@pytest.mark.parametrize("engine", ENGINES)
def test_virtual_evidence_leaves_no_trace(ab, engine):
    infer = engine(ab)
    for likelihood in [([0.8, 0.2], {}), ([0.2, 0.8], {"B": [1, 0]})]:
        factor = DiscreteFactor(["B"], [2], *likelihood)
        assert infer.query(["A"], virtual_evidence=[factor]).values[0] == pytest.approx(0.69811321)
    assert infer.query(["A"], {"B": 1}, [factor]).values[0] == pytest.approx(1 / 9)
    assert infer.query(["A"]).values[0] == pytest.approx(0.5)
    assert infer.map_query(virtual_evidence=[factor]) == {"A": 0, "B": 0, "copy": 0}


@pytest.mark.parametrize("engine", ENGINES)
def test_results_and_evidence_may_be_changed_afterwards(ab, engine):
    infer, evidence = engine(ab), {"B": 0}
    infer.query(["A"], evidence).values[:] = 0
    assert infer.query(["A"], evidence).values[0] == pytest.approx(9 / 11)
    evidence["B"] = 1
    assert pickle.loads(pickle.dumps(infer)).query(["A"], evidence).values[0] == pytest.approx(1 / 9)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((["A"], {"B": 2}), KeyError),
        ((["A"], {"D": 0}), ValueError),
        ((["D"],), ValueError),
        ((["D"],), NetworkXError),
        (([],), ValueError),
        (("A",), TypeError),
        ((["A", "A"],), ValueError),
        ((["A"], None, [[0.5, 0.5]]), ValueError),
        ((["A"], None, [DiscreteFactor(["B"], [3], [1, 1, 1])]), ValueError),
        ((["A"], {"B": 0, "copy": 1}), ImpossibleEvidenceError),
    ],
)
def test_errors(ab, engine, arguments, error):
    with pytest.raises(error):
        engine(ab).query(*arguments)


def test_a_gaussian_model_is_refused_when_queried():
    infer = VariableElimination(models.LinearGaussianBayesianNetwork.get_random(3, seed=0))
    with pytest.raises(NotImplementedError, match="LazyPropagation"):
        infer.query(["X_0"])


def test_weights_beyond_floats():
    model = models.DiscreteMarkovNetwork([("A", "B")])
    model.add_factors(*[DiscreteFactor(["A", "B"], [2, 2], np.array([1, 1, 2, 2]) * 1e200)] * 2)
    assert BeliefPropagation(model).query(["A"]).values[0] == pytest.approx(0.2)
    with pytest.raises(AccuracyError, match="no float can hold"):
        VariableElimination(model).query(["A"])


def test_one_propagation_serves_a_loop_over_the_variables(monkeypatch):
    calls, query = [], LazyPropagation.query
    monkeypatch.setattr(LazyPropagation, "query", lambda *arguments: calls.append(1) or query(*arguments))
    infer = VariableElimination(random_model(0))
    for number in range(1, 7):
        infer.query([f"v{number}"], {"v0": "a"})
    assert len(calls) == 1


def test_a_narrow_query_in_a_model_too_wide_for_a_tree():
    net = BayesianNetwork()
    for root in range(70):
        net.add_discrete(root, [0, 1], [0.5, 0.5])
        for other in range(root):
            net.add_discrete((other, root), [0, 1], [[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [other, root])
    assert VariableElimination(to_pgmpy(net)).query([0], {(0, 1): 1}).values[1] == pytest.approx(2 / 3)


def cases(model, missing):
    data = model.simulate(25, seed=0, show_progress=False).astype(object).drop(columns=missing)
    return data.set_axis(np.random.default_rng(0).permutation(25) * 2)


@pytest.mark.parametrize("missing", [["v3"], ["v0", "v5"]])
def test_predict_agrees_with_pgmpy(missing):
    model = random_model(1)
    data = cases(model, missing)
    data.iloc[::4, 0] = np.nan
    expected = model.predict(data, n_jobs=1)
    results = [predict(model, data), *[model.predict(data, algo=algo, n_jobs=2) for algo in ENGINES]]
    for result in results:
        pd.testing.assert_frame_equal(result[expected.columns], expected, check_dtype=False)
    assert list(results[0]) == [*data, *missing]


def test_predict_probability_agrees_with_pgmpy():
    model = random_model(2)
    data = cases(model, ["v1", "v6"])
    pd.testing.assert_frame_equal(
        predict_probability(model, data), model.predict_probability(data), check_like=True
    )


def test_stochastic_predictions_follow_the_posterior(ab):
    drawn = predict(ab, pd.DataFrame({"B": [1] * 4000}), stochastic=True, seed=0)
    assert (drawn["A"].mean(), drawn["copy"].min()) == (pytest.approx(8 / 9, abs=0.02), 1)


def test_an_impossible_row_keeps_its_gaps(ab):
    with pytest.warns(Warning, match="mpossible|probability zero"):
        result = predict(ab, pd.DataFrame({"B": [0, 1], "copy": [1, 1]}))
    assert result["A"].fillna(-1).tolist() == [-1, 1]


@pytest.mark.parametrize("columns", [["A", "B", "copy"], ["D"]])
def test_predict_needs_some_but_not_all_variables(ab, columns):
    with pytest.raises(ValueError, match=r"Nothing to predict|no variable 'D'"):
        predict(ab, pd.DataFrame(0, [0], columns))


def test_states_may_be_numbered_where_pgmpy_allows_it():
    model = to_pgmpy(load("examples/models/garden.xmlbif"))
    ours, theirs = VariableElimination(model), inference.VariableElimination(model)
    for number in (0, 1):
        case = {"variables": ["Season"], "evidence": {"Rain": number}, "show_progress": False}
        assert ours.map_query(**case) == theirs.map_query(**case)
        assert BeliefPropagation(model).map_query(**case) == theirs.map_query(**case)
        assert ours.query(**case, elimination_order="MinFill") == theirs.query(
            **case, elimination_order="MinFill"
        )
        for engine in (ours, theirs):
            with pytest.raises(KeyError):
                engine.query(**case)


@pytest.mark.parametrize("kind", ENGINES)
def test_later_changes_to_the_model_are_seen_as_in_pgmpy(kind):
    model = random_model(0)
    ours, theirs = kind(model), inference.VariableElimination(model)
    query = ["v0"], {"v6": "a"}
    assert_same(ours.query(*query), theirs.query(*query))
    old = model.get_cpds("v0")
    old.values[:] = old.values[::-1].copy()
    assert_same(ours.query(*query), theirs.query(*query))
    even = np.full((old.variable_card, 1), 1 / old.variable_card)
    model.add_cpds(TabularCPD("v0", old.variable_card, even, state_names=old.state_names))
    assert_same(ours.query(*query), theirs.query(*query))
