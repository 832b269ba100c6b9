"""Every kind of query on seeded random networks, against enumeration and quadrature."""

import warnings

import numpy as np
import pandas as pd
import pytest

import lazyjt
from tests.reference import Reference, check_query, random_evidence, random_model, states

ENGINES = [lazyjt.LazyPropagation, lazyjt.VariableElimination]


def possible_cases(seeds, **options):
    for seed in seeds:
        model, rng = random_model(seed), np.random.default_rng(seed + 1000)
        evidence = random_evidence(rng, model, **options)
        reference = Reference(model, evidence)
        if reference.total > 0:
            yield model, evidence, reference, rng


@pytest.mark.parametrize("make", ENGINES)
@pytest.mark.parametrize("planning", ["auto", "specialised", "general"])
def test_marginals_and_evidence(make, planning):
    for seed in range(64):
        model, rng = random_model(seed), np.random.default_rng(seed)
        engine = make(model.net, planning=planning)
        for _ in range(3):
            evidence = random_evidence(rng, model)
            check_query(engine, model, evidence)
        check_query(engine, model, evidence, rng.permutation(model.names)[: seed % 3].tolist())


def test_posterior_density_is_the_joint_over_the_evidence():
    for model, evidence, reference, rng in possible_cases(range(80)):
        post = lazyjt.LazyPropagation(model.net).query(evidence)
        assert post.error == 0
        for name in model.breaks.keys() - evidence.keys():
            x = float(rng.uniform(*model.breaks[name][:2]))
            expected = Reference(model, {**evidence, name: x}).total / reference.total
            assert post[name].pdf(x) == pytest.approx(expected, abs=1e-10)
            assert post[name].density.integral() == pytest.approx(1, abs=1e-12)
            levels = rng.random(3)
            np.testing.assert_allclose(post[name].cdf(post[name].ppf(levels)), levels, atol=1e-10)
            assert post[name].sf(x) == pytest.approx(1 - post[name].cdf(x), abs=1e-12)


def test_joints_of_discrete_variables():
    for model, evidence, reference, rng in possible_cases(range(80)):
        names = rng.permutation(list(model.sizes))[:3].tolist()
        joint = lazyjt.LazyPropagation(model.net).query(evidence, targets=[]).joint(names)
        np.testing.assert_allclose(joint.probabilities, reference.joint(names), atol=1e-10)
        assert joint[("s0",) * len(names)] == pytest.approx(reference.joint(names).flat[0], abs=1e-10)


def test_joint_densities():
    for model, evidence, reference, rng in possible_cases(range(120)):
        free = [name for name in model.breaks if not isinstance(evidence.get(name), float)]
        if not free:
            continue
        other = next(iter(model.sizes))
        joint = lazyjt.LazyPropagation(model.net).query(evidence).joint([*free, other])
        assert joint.total() == pytest.approx(1, abs=1e-10)
        point = {name: float(rng.choice(reference.grid[name])) for name in free}
        at_point = Reference(model, {**evidence, **point})
        if at_point.total:
            expected = at_point.joint([other]) * at_point.total / reference.total
            np.testing.assert_allclose(
                joint({**point, other: states(model.sizes[other])}), expected, atol=1e-9
            )


def test_marginal_map_and_mpe():
    for model, evidence, reference, rng in possible_cases(range(120)):
        engine = lazyjt.LazyPropagation(model.net)
        asked = rng.permutation(list(model.sizes))[: rng.integers(1, 4)].tolist()
        answers = [(asked, engine.map(asked, evidence))]
        if not model.breaks:
            free = [
                n
                for n in model.names
                if not isinstance(evidence.get(n), str) and not _single(evidence.get(n))
            ]
            answers.append((free, engine.mpe(evidence)))
        for names, answer in answers:
            joint = reference.joint(names)
            assert list(answer.assignment) == names
            assert joint[tuple(int(answer.assignment[n][1:]) for n in names)] == pytest.approx(joint.max())
            assert answer.log_probability == pytest.approx(
                np.log(joint.max()) + reference.log_evidence(), abs=1e-10
            )


def _single(finding):
    return isinstance(finding, set) and len(finding) == 1


def test_samples_have_the_posterior_means_and_products():
    count = 3000
    for model, evidence, reference, rng in possible_cases(range(40)):
        frame = lazyjt.LazyPropagation(model.net).query(evidence).sample(count, rng=rng)
        assert list(frame.columns) == model.names
        numbers = {n: frame[n] if n in model.breaks else frame[n].str[1:].astype(int) for n in model.names}
        for a, b in zip(model.names, np.roll(model.names, 1), strict=True):
            if a != b:
                values = np.outer(reference.grid[a], 1 + reference.grid[b])
                mean = (values * reference.joint([a, b])).sum()
                spread = np.sqrt(((values - mean) ** 2 * reference.joint([a, b])).sum() / count)
                assert (numbers[a] * (1 + numbers[b])).mean() == pytest.approx(mean, abs=4.5 * spread + 1e-9)


def test_entropy_and_mutual_information():
    def entropy(p):
        return -(p[p > 0] * np.log(p[p > 0])).sum()

    for model, evidence, reference, _ in possible_cases(range(40)):
        if len(model.sizes) > 1:
            a, b = list(model.sizes)[:2]
            post = lazyjt.LazyPropagation(model.net).query(evidence)
            h_a, h_b, h_ab = (entropy(reference.joint(names)) for names in ([a], [b], [a, b]))
            assert (post.entropy(a), post.entropy([a, b])) == pytest.approx((h_a, h_ab), abs=1e-10)
            assert post.mutual_information(a, b) == pytest.approx(h_a + h_b - h_ab, abs=1e-10)


def grouped_cases(rng, model):
    """Two large groups of rows that observe the same continuous variables, and a few others, shuffled."""
    names = list(model.breaks)
    cases = [random_evidence(rng, model, soft=False) for _ in range(24)]
    for case, observed in zip(cases, [names] * 10 + [names[1:]] * 10, strict=False):
        case |= {n: rng.uniform(*model.breaks[n][:2]) if n in observed else None for n in names}
    return [{n: v for n, v in case.items() if v is not None} for case in rng.permutation(cases)]


@pytest.mark.parametrize("kind", ["plain", "soft", "grouped"])
def test_batches(kind):
    for seed in range(24):
        model, rng = random_model(seed), np.random.default_rng(seed)
        cases = [random_evidence(rng, model, kind == "soft") for _ in range(12)]
        cases = grouped_cases(rng, model) if kind == "grouped" else cases
        targets = None if seed % 3 else model.names[::-2]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            batch = lazyjt.LazyPropagation(model.net).query_batch(
                pd.DataFrame(cases, index=range(len(cases))), targets
            )
        references = [Reference(model, evidence) for evidence in cases]
        assert len(caught) == any(reference.total == 0 for reference in references)
        for row, reference in enumerate(references):
            if reference.total == 0:
                assert batch.log_evidence[row] == -np.inf
                assert batch.to_frame().iloc[row, :-1].isna().all()
                continue
            assert batch.log_evidence[row] == pytest.approx(reference.log_evidence(), abs=1e-10)
            for name, marginals in batch.items():
                if name in model.sizes:
                    np.testing.assert_allclose(
                        marginals.probabilities[row], reference.joint([name]), atol=1e-10
                    )
                else:
                    moments = marginals.mean()[row], marginals.var()[row]
                    assert moments == pytest.approx(reference.moments(name), abs=1e-10)
