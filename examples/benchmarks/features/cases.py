"""The cases. `prepare(size)` is not timed, and returns the arguments of `job`, which is."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
from scipy import stats

import lazyjt
from examples.benchmarks.features import inputs
from examples.benchmarks.features.inputs import built, callables, discrete, gaussian, markov, motbf
from lazyjt import LazyPropagation, MoTBF, laboratory
from lazyjt import pgmpy as drop_in

FORMATS = ("json", "xmlbif", "bif", "bif.gz", "net", "xdsl", "uai")


class Case(NamedTuple):
    feature: str
    interface: str
    size: int
    unit: str
    prepare: Callable
    job: Callable


def group(size, unit, prepare, jobs, interface="Python", of=None):
    """Cases that start from the same arguments."""
    suffix = f", {of}" if of else ""
    return [Case(name + suffix, interface, size, unit, prepare, job) for name, job in jobs.items()]


def network(model):
    return lambda count: (net := built(model, count), inputs.evidence(net))


def engine(model, kind=LazyPropagation, **options):
    return lambda count: (kind(net := built(model, count), **options), inputs.evidence(net))


def posterior(model, count):
    return LazyPropagation(net := built(model, count)).query(inputs.evidence(net))


def batch(model, variables):
    return lambda rows: (LazyPropagation(net := built(model, variables)), inputs.cases(net, rows))


def read_all(engine, evidence):
    """Marginals are made on demand, so a query is only done once they have been read."""
    return [m.probabilities if hasattr(m, "states") else m.mean() for m in engine.query(evidence).values()]


def middle(engine):
    return f"v{len(engine.variables) // 20 * 10}"


def models():
    sizes = {discrete: 2000, markov: 2000, motbf: 100, gaussian: 100, callables: 6}
    for model, size in (sizes | {inputs.noisy_or: 1000, inputs.total: 3}).items():
        own = partial(group, size, "variables", of=model.__name__)
        yield from own(lambda count: (count,), {"build": model})
        yield from own(network(model), {"make an engine": lambda net, _: LazyPropagation(net)})
        yield from own(engine(model), {"query": read_all})
        if model in (discrete, motbf, gaussian, callables):
            yield from own(
                lambda count, model=model: (posterior(model, count),),
                {"sample": lambda post: post.sample(100, 0), "joint": lambda post: post.joint(["v0", "v2"])},
            )
            yield from own(engine(model), {"one target": lambda e, given: e.query(given, [middle(e)])})
    yield from group(2000, "variables", network(discrete), {"do": lambda net, given: net.do(given)})
    yield from group(4, "variables", network(callables), {"freeze": lambda net, _: lazyjt.freeze(net)})


def queries():
    def soft(engine, evidence):
        weights = {n: {s: 1 + (s == v) for s in engine.variables[n].states} for n, v in evidence.items()}
        return read_all(engine, {name: lazyjt.Likelihood(own) for name, own in weights.items()})

    def intervals(engine, evidence):
        return read_all(engine, {name: lazyjt.Interval(x / 2, x) for name, x in evidence.items()})

    jobs = {
        "soft evidence": soft,
        "log_evidence": lambda e, given: e.query(given, []).log_evidence,
        "mpe": lambda e, given: e.mpe(given),
        "map": lambda e, given: e.map(["v0", "v2", middle(e)], given),
        "explain": lambda e, given: str(e.explain(given)),
        "trace": lambda e, given: e.trace(given),
        "tree.to_networkx": lambda e, _: e.tree.to_networkx(),
    }
    yield from group(1000, "variables", engine(discrete), jobs)
    yield from group(100, "variables", engine(motbf), {"interval evidence": intervals})
    jobs = {"VariableElimination": lambda e, given: e.query(given, [middle(e)])}
    yield from group(1000, "variables", engine(discrete, lazyjt.VariableElimination), jobs)
    jobs = {
        "mutual_information": lambda post: post.mutual_information("v0", "v9"),
        "to_dict": lambda post: post.to_dict(),
        "print a posterior": repr,
        "clique": lambda post: post.clique(0),
    }
    yield from group(1000, "variables", lambda count: (posterior(discrete, count),), jobs)
    for model, variables in {discrete: 30, motbf: 10, gaussian: 10, callables: 4}.items():
        yield from draws(model, variables)
    for model, variables, rows in [
        (discrete, 30, 20_000),
        (motbf, 12, 5000),
        (gaussian, 12, 50),
        (callables, 4, 20),
    ]:
        jobs = {
            "query_batch": lambda e, frame: e.query_batch(frame),
            "query_batch and to_frame": lambda e, frame: e.query_batch(frame).to_frame(),
        }
        yield from group(rows, "rows", batch(model, variables), jobs, of=model.__name__)
    jobs = {"query_dask": lambda e, frame: lazyjt.query_dask(e, dd.from_pandas(frame, 4)).compute()}
    yield from group(20_000, "rows", batch(discrete, 30), jobs)


def draws(model, variables):
    jobs = {"sample": lambda post, count: post.sample(count, 0)}
    if model is not discrete:
        jobs |= {
            "cdf": lambda post, count: post["v0"].cdf(np.linspace(0, 1, count)),
            "ppf": lambda post, count: post["v0"].ppf(np.linspace(0.01, 0.99, count)),
            "rvs": lambda post, count: post["v0"].rvs(count, 0),
        }
    return group(5000, "points", lambda count: (posterior(model, variables), count), jobs, of=model.__name__)


def functions():
    jobs = {
        "MoTBF sum": lambda f: f + f,
        "MoTBF product": lambda f: f * f,
        "MoTBF moments": lambda f: (f.normalized().mean(), f.var()),
        "MoTBF minimum": lambda f: f.minimum(),
        "MoTBF to_dict and back": lambda f: MoTBF.from_dict(f.to_dict()),
    }
    yield from group(200, "pieces", lambda count: (inputs.pieces(count),), jobs)
    jobs = {
        "MoTBF.approximate": lambda count: MoTBF.approximate(lambda x: 2 + abs(np.sin(x)), (0, 3 * count))
    }
    yield from group(5, "kinks", lambda count: (count,), jobs)

    def conditional(count):
        parent = lazyjt.ContinuousVariable("x", (-2, 2))
        return lazyjt.approximate_conditional(lambda x: stats.norm(x), (-7, 7), [parent], intervals=count)

    yield from group(4, "intervals", lambda count: (count,), {"approximate_conditional": conditional})

    def potentials(count):
        rng = np.random.default_rng(0)
        return ([lazyjt.Potential.function(f"v{i}", inputs.density(rng)) for i in range(count)],)

    jobs = {"Potential product and total": lambda parts: lazyjt.Potential.product(parts).total()}
    yield from group(100, "factors", potentials, jobs)


@cache
def saved(model, count, suffix):
    lazyjt.save(built(model, count), path := f"{model.__name__}-{count}.{suffix}")
    return path


def files():
    kinds = [(discrete, 500, suffix) for suffix in FORMATS]
    kinds += [(motbf, 50, "json"), (motbf, 50, "xmlbif"), (gaussian, 200, "xdsl"), (markov, 500, "uai")]
    for model, size, suffix in kinds:
        own = partial(group, size, "variables", of=model.__name__)
        yield from own(
            network(model), {f"save {suffix}": lambda net, _, s=suffix: lazyjt.save(net, f"out.{s}")}
        )
        yield from own(lambda n, m=model, s=suffix: (saved(m, n, s),), {f"load {suffix}": lazyjt.load})


def strategies():
    choices = {
        "triangulation": ["thorough", "min-fill"],
        "schedule": list(laboratory.SCHEDULES),
        "elimination": list(laboratory.ELIMINATIONS),
    }
    for option, names in choices.items():
        for name in names:
            prepare = engine(discrete, planning="specialised", **{option: name})
            yield from group(300, "variables", prepare, {f"{option}={name}": read_all})
    jobs = {"compare": lambda net, given: lazyjt.compare(net, given, elimination=["variable", "eager"])}
    yield from group(300, "variables", network(discrete), jobs)
    for schedule in ("residual", "round-robin", "flooding"):
        prepare = engine(inputs.wide, lazyjt.LoopyPropagation, schedule=schedule)
        yield from group(1000, "variables", prepare, {f"LoopyPropagation, {schedule}": read_all})
    prepare = engine(inputs.wide, lazyjt.VariationalInference)
    yield from group(1000, "variables", prepare, {"VariationalInference": read_all})


def learning():
    def regress(frame):
        return lazyjt.NetworkRegressor().fit(frame.drop(columns="v0"), frame["v0"])

    def classify(frame):
        return lazyjt.NetworkClassifier().fit(frame.drop(columns="v2"), frame["v2"])

    def impute(frame):
        return lazyjt.NetworkImputer().fit(frame)

    jobs = {
        "fit": lazyjt.fit,
        "fit with gaps": lambda frame: lazyjt.fit(inputs.with_gaps(frame)),
        "fit_mixture": lambda frame: lazyjt.fit_mixture(frame, components=8),
        "NetworkRegressor.fit": regress,
        "NetworkClassifier.fit": classify,
    }
    yield from group(500, "rows", lambda rows: (inputs.table(rows),), jobs)
    yield from group(3, "columns", lambda columns: (inputs.table(500, columns),), {"fit": lazyjt.fit})
    for name, learn, job in [
        ("NetworkRegressor.predict", regress, lambda m, frame: m.predict(frame.drop(columns="v0"))),
        ("NetworkClassifier.predict", classify, lambda m, frame: m.predict(frame.drop(columns="v2"))),
        ("NetworkImputer.transform", impute, lambda m, frame: m.transform(inputs.with_gaps(frame))),
    ]:
        fitted = cache(lambda learn=learn: learn(inputs.table(500)))
        yield from group(500, "rows", lambda rows, f=fitted: (f(), inputs.table(rows)), {name: job})


def relations():
    jobs = {
        "Database.table": lambda data: data.table(inputs.NEIGHBOURS),
        "fit_relational": lambda data: lazyjt.fit_relational(data, [inputs.NEIGHBOURS], components=8),
        "rank_templates": lambda data: lazyjt.rank_templates(data, [inputs.NEIGHBOURS], components=8),
        "RelationalModel.infer": lambda data: inputs.relational_model().infer(data).mean("level"),
        "RelationalModel.unroll": lambda data: inputs.relational_model().unroll(data),
    }
    return group(500, "entities", lambda count: (inputs.series(count),), jobs)


def plots():
    draw = {
        "plot_marginals": lambda net, given: lazyjt.plot_marginals(LazyPropagation(net).query(given)),
        "plot_network": lazyjt.plot_network,
        "plot_tree": lambda net, given: lazyjt.plot_tree(LazyPropagation(net).explain(given)),
    }
    jobs = {name: lambda *given, f=f: f(*given).savefig(BytesIO(), format="svg") for name, f in draw.items()}
    return group(6, "variables", network(discrete), jobs)


def lazyjt_command(*arguments):
    done = subprocess.run(
        [Path(sys.executable).with_name("lazyjt"), *arguments], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)


def commands():
    def model_file(model):
        def prepare(count):
            evidence = inputs.evidence(built(model, count))
            return saved(model, count, "json"), [f"--evidence={name}={x}" for name, x in evidence.items()]

        return prepare

    def cases_file(rows):
        inputs.cases(built(discrete, 30), rows).to_csv("cases.csv", index=False)
        return "batch", saved(discrete, 30, "bif"), "cases.csv", "-o", "out.csv"

    def data_file(rows):
        inputs.table(rows).to_csv("data.csv", index=False)
        return "fit", "data.csv", "-o", "out.json"

    own = partial(group, interface="command")
    query = {"query": lambda path, given: lazyjt_command("query", path, *given)}
    jobs = query | {
        "query --json": lambda path, given: lazyjt_command("query", path, "--json", *given),
        "explain": lambda path, given: lazyjt_command("explain", path, *given),
        "convert": lambda path, _: lazyjt_command("convert", path, "out.xmlbif"),
    }
    yield from own(500, "variables", model_file(discrete), jobs)
    yield from own(50, "variables", model_file(motbf), query, of="motbf")
    jobs = {"query --plot": lambda path, given: lazyjt_command("query", path, "--plot=out.svg", *given)}
    yield from own(6, "variables", model_file(discrete), jobs)
    yield from own(10_000, "rows", cases_file, {"batch": lazyjt_command})
    yield from own(500, "rows", data_file, {"fit": lazyjt_command})


@cache
def converted(count):
    return lazyjt.to_pgmpy(built(discrete, count))


def drop_ins():
    own = partial(group, interface="pgmpy")
    yield from own(200, "variables", network(discrete), {"to_pgmpy": lambda net, _: lazyjt.to_pgmpy(net)})
    yield from own(200, "variables", lambda count: (converted(count),), {"from_pgmpy": lazyjt.from_pgmpy})
    common = {
        "query": lambda infer, given: infer.query(["v0", "v2"], given),
        "query each": lambda infer, given: [
            infer.query([n], given) for n in infer.variables if n not in given
        ],
        "map_query": lambda infer, given: infer.map_query(evidence=given),
    }
    extras = {
        drop_in.VariableElimination: {"max_marginal": lambda infer, given: infer.max_marginal(["v0"], given)},
        drop_in.BeliefPropagation: {
            "calibrate": lambda infer, _: infer.calibrate(),
            "max_calibrate": lambda infer, _: infer.max_calibrate(),
        },
    }
    for kind, extra in extras.items():

        def prepare(count, kind=kind):
            return kind(converted(count)), inputs.evidence(built(discrete, count))

        yield from own(200, "variables", lambda count: (converted(count),), {kind.__name__: kind})
        yield from own(50, "variables", prepare, common | extra, of=kind.__name__)
    jobs = {"predict": drop_in.predict, "predict_probability": drop_in.predict_probability}
    yield from own(5000, "rows", lambda rows: (converted(12), inputs.cases(built(discrete, 12), rows)), jobs)


PARTS = (models, queries, functions, files, strategies, learning, relations, plots, commands, drop_ins)
CASES = [case for part in PARTS for case in part()]
