"""Learning and ranking, on data whose truth is known."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lazyjt
from lazyjt.relational.database import Database
from lazyjt.relational.learning import fit_relational
from lazyjt.relational.ranking import rank_templates
from tests.relational.data import PAIR, chain, folded, linked


def error_on_new_gaps(model):
    truth = folded(np.random.default_rng(9), 601)
    hidden = np.arange(601) % 3 == 1
    filled = model.infer(chain(np.where(hidden, np.nan, truth))).mean("value")
    return np.sqrt(np.mean((filled - truth)[hidden] ** 2)) / truth.std()


@pytest.mark.parametrize(("rule", "bound"), [("maximum-entropy", 0.2), ("product-of-experts", 0.35)])
def test_learns_a_dependence_that_has_no_correlation(rule, bound):
    values = folded(np.random.default_rng(0), 2000)
    assert abs(np.corrcoef(values[:-1], values[1:])[0, 1]) < 0.1
    assert error_on_new_gaps(fit_relational(chain(values), PAIR, rule, components=16)) < bound


def test_learning_makes_the_templates_agree():
    rng = np.random.default_rng(0)
    values = np.concatenate((rng.normal(3, 1, 300), rng.normal(0, 1, 300)))
    cells = pd.DataFrame({"value": values, "sign": np.where(values + rng.normal(size=600) > 1, "+", "-")})
    data = Database(cells, {"next": pd.DataFrame({"a": range(300), "b": range(300, 600)})})
    model = fit_relational(data, [PAIR, "sign(A), value(A)"], components=3)
    tree = Database(cells[:4], {"next": pd.DataFrame([(0, 1), (1, 2), (1, 3)])})
    post, expert = lazyjt.LazyPropagation(model.unroll(tree, 1e-6)).query(), model.experts[0]
    for components in expert.factors.values():
        expected = expert.weights @ components.values(np.array([0.0, 3.0]))
        for entity in range(4):
            assert post["value", entity].pdf([0, 3]) == pytest.approx(expected, rel=1e-5)
    assert post["value", 1].mean() == pytest.approx(values.mean(), abs=0.1)


def test_learns_from_a_series_that_is_mostly_gaps():
    rng = np.random.default_rng(1)
    data = chain(np.where(rng.random(1200) < 0.55, np.nan, folded(rng, 1200)))
    assert error_on_new_gaps(fit_relational(data, [PAIR], components=12)) < 0.2


def test_gaps_that_one_template_fills_teach_another():
    rng = np.random.default_rng(0)
    cause, first_half = rng.uniform(-1, 1, 1200), np.arange(1200) < 600
    effect = cause**2 + rng.normal(0, 0.03, 1200)
    cells = {  # cause and effect are never known together
        "cause": np.where(first_half, np.nan, cause),
        "effect": np.where(first_half, effect, np.nan),
        "gauge": cause + rng.normal(0, 0.03, 1200),
    }
    templates = ["cause(A), gauge(A)", "cause(A), effect(A)"]
    new = Database(pd.DataFrame({"cause": [-0.8, 0.0, 0.8], "effect": np.nan, "gauge": np.nan}))
    data = Database(pd.DataFrame(cells))
    models = [fit_relational(data, templates, components=12, rounds=rounds) for rounds in (0, 4)]
    before, after = (abs(model.infer(new).mean("effect") - [0.64, 0, 0.64]).max() for model in models)
    assert after < 0.15 < 0.25 < before


def test_learns_discrete_transitions_across_gaps():
    rng = np.random.default_rng(0)
    states = np.array(["a", "b"], object)[(rng.random(4000) < 0.1).cumsum() % 2]
    model = fit_relational(chain(np.where(rng.random(4000) < 0.3, None, states)), [PAIR], components=2)
    assert model.infer(chain(["b", None]))["value", 1]["b"] == pytest.approx(0.9, abs=0.025)


def test_ranking_estimates_the_information_across_the_weakest_split():
    rng = np.random.default_rng(0)
    first = rng.normal(size=3000)
    values = np.concatenate((first, 0.8 * first + 0.6 * rng.normal(size=3000)))
    pairs = pd.DataFrame({"a": range(3000), "b": range(3000, 6000)})
    strangers = pairs.assign(b=rng.permutation(pairs["b"]))
    relations = {
        "next": pairs,
        "met": pd.concat([strangers, strangers.set_axis(["b", "a"], axis=1)]),
        "rare": pairs[:3],
    }
    data = Database(pd.DataFrame({"value": values, "noise": rng.random(6000)}), relations)
    met, padded, rare = PAIR.replace("next", "met"), PAIR + ", noise(B)", PAIR.replace("next", "rare")
    ranks = rank_templates(data, [rare, met, padded, PAIR], components=8)
    assert (ranks.index[0], ranks.index[-1]) == (PAIR, rare)
    assert ranks.dependence[PAIR] == pytest.approx(-np.log(0.6), abs=0.08)
    assert ranks.dependence[[met, padded]].max() < 0.01
    assert ranks.weakest_part[padded] == "noise(B)"


def test_nothing_to_learn_from():
    with pytest.raises(lazyjt.ModelError, match="no instance"):
        fit_relational(linked(np.sqrt(range(20)), []), [PAIR])
    with pytest.raises(lazyjt.ModelError, match="Did you mean 'maximum-entropy'"):
        fit_relational(chain([1.0, 2.0]), [PAIR], rule="max-entropy")
    with pytest.raises(lazyjt.ModelError, match="Database"):
        fit_relational(pd.DataFrame({"value": [1.0]}), [PAIR])


def test_collective_regression_beats_the_baselines_on_digits():
    images = np.random.default_rng(0).permutation(
        pytest.importorskip("sklearn.datasets").load_digits().images
    )
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "collective_regression.py"))
    training, truth = images[:150], images[-40:]
    hidden = np.random.default_rng(1).random(truth.shape) < 0.3
    given = np.where(hidden, np.nan, truth)
    model = fit_relational(
        example["database"](training), example["TEMPLATES"], components=16, kinds=example["KINDS"]
    )
    linear = example["gaussian"](*example["gaussian_field"](training), given)
    errors = [
        example["scores"](truth, hidden, f)[0]
        for f in (example["relational"](model, given), linear, training.mean())
    ]
    assert errors == sorted(errors)


@pytest.mark.parametrize(("templates", "kinds"), [(None, None), ("value(A)", ["value"]), ("value(A)", 5)])
def test_arguments_of_the_wrong_type_are_explained(templates, kinds):
    with pytest.raises(lazyjt.ModelError, match=r"template|kinds"):
        lazyjt.fit_relational(lazyjt.Database(pd.DataFrame({"value": [0, 1]})), templates, kinds=kinds)
