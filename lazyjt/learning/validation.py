"""Scoring recipes on held-out rows, and tuning them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from lazyjt.arrays import Floats
from lazyjt.learning.samples import Node, Recipe, Sample

# A candidate is a position on each of several ladders; None stands for one that is too large.
Rungs: TypeAlias = tuple[int, ...]
Maker: TypeAlias = Callable[[Rungs], Recipe | None]

FOLDS, _ENOUGH_HELD_OUT = 5, 1500
_MOST_LUCK = 6.0  # nats over all held-out rows


@dataclass(frozen=True, eq=False)
class Trial:
    """A recipe, its node in each fold, and the log-likelihood of each held-out row."""

    recipe: Recipe
    nodes: tuple[Node, ...]
    scores: Floats

    @property
    def mean(self) -> float:
        """The log-likelihood for each row."""
        return float(self.scores.mean())

    def trails(self, other: Trial, errors: float) -> bool:
        """Whether it is worse on the rows that both have scored, by more than so many standard errors."""
        gaps = self.scores - other.scores[: len(self.scores)]
        return bool(gaps.mean() < -errors * gaps.std() / math.sqrt(len(gaps)))

    def lead(self, flexible: Trial) -> float:
        """Its gain for each row over a more flexible rival, plus what that one may owe to chance.

        The best of many candidates looks better than it is. The cap keeps one outlier, which inflates the
        standard error, from passing as chance.
        """
        gaps = self.scores - flexible.scores
        return float(gaps.mean() + min(1.5 * gaps.std() / math.sqrt(len(gaps)), _MOST_LUCK / len(gaps)))


class Validation:
    """Five-fold cross-validation on shuffled rows, of which a large sample needs only the first folds."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        folds = np.arange(len(sample)) % FOLDS
        used = min(FOLDS, len(sample), math.ceil(FOLDS * _ENOUGH_HELD_OUT / len(sample)))
        self.folds = [(sample.take(folds != fold), sample.take(folds == fold)) for fold in range(used)]
        if len(sample) == 1:
            self.folds = [(sample, sample)]

    @property
    def training(self) -> Sample:
        """The rows that the first fold is fitted to."""
        return self.folds[0][0]

    def trial(self, recipe: Recipe, rival: Trial | None = None, errors: float = 1.0) -> Trial | None:
        """Score a recipe, unless it falls behind its rival on the way."""
        trial = Trial(recipe, (), np.empty(0))
        for training, held_out in self.folds:
            if rival and len(trial.scores) >= 100 and trial.trails(rival, errors):
                return None
            node = recipe.fit(training)
            trial = Trial(
                recipe, (*trial.nodes, node), np.append(trial.scores, node.log_density(held_out.cells))
            )
        return trial

    def climb(
        self, make: Maker, start: Rungs, lengths: Sequence[int], rival: Trial | None = None
    ) -> tuple[Trial | None, Rungs]:
        """Go along each ladder in turn while that helps. A start far behind the rival is given up."""
        recipe = make(start)
        best, here, seen = self.trial(recipe, rival, errors=4) if recipe else None, start, {start}
        if best is None or (rival and best.trails(rival, 6)):
            return None, start
        for ladder, length in enumerate(lengths):
            for step in (1, -1):
                while 0 <= (rung := here[ladder] + step) < length:
                    there = (*here[:ladder], rung, *here[ladder + 1 :])
                    recipe = None if there in seen else make(there)
                    trial = self.trial(recipe, best) if recipe else None
                    seen.add(there)
                    # Going up a ladder of sizes has to pay a little, as it slows every query.
                    if trial is None or trial.mean <= best.mean + step * 2e-4:
                        break
                    best, here = trial, there
        return best, here


def best_of(*trials: Trial | None) -> Trial | None:
    """The trial with the highest likelihood."""
    return max(filter(None, trials), key=lambda trial: trial.mean, default=None)
