"""Choosing each node's form, size and smoothing by the likelihood of held-out rows."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lazyjt.learning.gated import Gated
from lazyjt.learning.gates import Gate, Hats, Steps
from lazyjt.learning.gaussians import Gaussian
from lazyjt.learning.pilots import steepness_of
from lazyjt.learning.samples import Sample
from lazyjt.learning.splines import FINEST
from lazyjt.learning.splitting import Split, is_stepwise
from lazyjt.learning.validation import Rungs, Trial, Validation, best_of

FORMS = ("motbf", "smooth", "gaussian")

_PIECES = (2, 4, 8, 16, 32, FINEST)
_HATS = (0, 1, 2, 4, 8, 16, 32, FINEST)
_STRENGTHS = (0.25, 1.0, 4.0, 16.0, 64.0, 256.0, 4096.0)
_POOLING = (2.0, 20.0, 500.0)

_MOST_SHARES, _MOST_BLENDED = 2**17, 256
_CLEARLY_NEEDED = 6.0  # the span of a parent's effect, in the child's typical errors


@dataclass(frozen=True)
class Finalists:
    """A node's best candidate that needs no translation, and its best Gaussian. One of them may be absent."""

    explicit: Trial | None
    gaussian: Trial | None

    @property
    def best(self) -> Trial:
        """The better of the two."""
        trial = best_of(self.explicit, self.gaussian)
        assert trial is not None
        return trial


def _nearest(ladder: Sequence[int], value: float) -> int:
    return int(abs(np.log(np.maximum(ladder, 0.1) / max(value, 1))).argmin())


class _Smooth:
    """Smooth candidates. Their rungs are the strength, the pieces, and each continuous parent's hats."""

    def __init__(self, sample: Sample, gaussian: Gaussian | None = None) -> None:
        self.sample, self.gaussian = sample, gaussian
        self.continuous = [n for n, parent in enumerate(sample.parents) if parent.grid]
        self.most = len(_HATS) - (len(self.continuous) > 1)

    def gates(self, rungs: Rungs) -> tuple[Gate, ...]:
        hats = dict(zip(self.continuous, rungs, strict=True))
        return tuple(
            Hats(parent.grid, _HATS[hats[n]]) if parent.grid and hats[n] else Steps.of_states(parent.states)
            for n, parent in enumerate(self.sample.parents)
        )

    def __call__(self, rungs: Rungs) -> Gated | None:
        gates, child = self.gates(rungs[2:]), self.sample.child
        shares = math.prod(gate.size for gate in gates) * (child.states or _PIECES[rungs[1]] + 12)
        fits = shares <= _MOST_SHARES and 2 ** np.count_nonzero(rungs[2:]) <= _MOST_BLENDED
        return Gated(gates, _PIECES[rungs[1]], _STRENGTHS[rungs[0]], self.gaussian) if fits else None

    def start(self, pieces: int) -> Rungs:
        """Hats about as far apart as the child's spread, and fewer where the table would be too large."""
        wanted = steepness_of(self.sample)[self.continuous]
        if self.sample.child.grid:
            pieces = max(pieces, _nearest(_PIECES, 1.5 * wanted.max(initial=0)))
        hats = np.array([min(_nearest(_HATS, max(w, 4)), self.most - 1) for w in wanted])
        while hats.any() and not self((3, pieces, *hats)):
            hats[np.where(hats > 0, (wanted + 1) / 3.0**hats, np.inf).argmin()] -= 1
        return (len(_STRENGTHS) - 1 if self.gaussian else 3, pieces, *hats.tolist())


def _best_gaussian(validation: Validation) -> Trial | None:
    lengths = [len(_POOLING) if any(parent.states for parent in validation.sample.parents) else 0] * 2
    return validation.climb(lambda r: Gaussian(_POOLING[r[0]], _POOLING[r[1]]), (1, 1), lengths)[0]


def finalists(validation: Validation, forms: Collection[str]) -> Finalists:
    """Tune each of the forms that suit the node. The paper's form stands in where no other does."""
    sample, grid = validation.sample, validation.sample.child.grid
    gaussian = _best_gaussian(validation) if grid else None
    if gaussian and set(forms) == {"gaussian"}:
        return Finalists(None, gaussian)
    smooth, explicit = _Smooth(validation.training), None
    lengths = [len(_STRENGTHS), len(_PIECES) if grid else 1, *[smooth.most] * len(smooth.continuous)]
    pieces = _nearest(_PIECES, len(sample) ** (1 / 3)) if grid else 0
    if "smooth" in forms and smooth.continuous:
        explicit, (_, pieces, *_) = validation.climb(smooth, smooth.start(pieces), lengths)
    if not explicit or ("motbf" in forms and is_stepwise(validation.training)):
        ladders = lengths[:2] if grid or sample.parents else []
        split, _ = validation.climb(
            lambda r: Split(_PIECES[r[1]], _STRENGTHS[r[0]]), (1, pieces), ladders, explicit
        )
        explicit = best_of(split, explicit)
    may_imitate = "smooth" in forms or not smooth.continuous
    if gaussian and explicit and gaussian.lead(explicit) > 0 and may_imitate:
        assert isinstance(gaussian.recipe, Gaussian)
        likeness = _Smooth(smooth.sample, gaussian.recipe)
        simple, _ = validation.climb(likeness, likeness.start(max(pieces, 3)), lengths)
        explicit = simple if simple and simple.lead(explicit) > 0 else explicit
    return Finalists(explicit, gaussian if "gaussian" in forms else None)


def idle_parent(validation: Validation, trial: Trial) -> int | None:
    """The position of the parent without which the recipe predicts best, if that is no worse than with it."""
    losses, recipe, sample = {}, trial.recipe, validation.sample
    for position in np.flatnonzero(steepness_of(validation.training) < _CLEARLY_NEEDED).tolist():
        fewer = recipe
        if isinstance(recipe, Gated):
            fewer = replace(recipe, gates=recipe.gates[:position] + recipe.gates[position + 1 :])
        if without := Validation(sample.without(position)).trial(fewer, trial, errors=2):
            losses[position] = trial.mean - without.mean
    return min((n for n in losses if losses[n] <= 1e-9), key=losses.__getitem__, default=None)
