"""Keeping intervals honest where a dependence is narrower than ordinary hats resolve."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from lazyjt.learning.nodes import GatedNode
from lazyjt.learning.pilots import steepness_of
from lazyjt.learning.ridges import Ridge
from lazyjt.learning.samples import Sample
from lazyjt.learning.validation import Trial, Validation, best_of

_COMBINATIONS = (17_500, 9000, 2500)
_WORTH_A_RIDGE, _WORTH_CALIBRATION = 0.05, 0.3  # nats for each row
_MINOR = 1 / 16  # a parent's effect, as a share of the greatest
_SUSPECT, _MOST_COVERED = 0.925, 0.93
_STEEP = 16  # the span of a parent's effect, in the child's typical errors


def _coverage(validation: Validation, trial: Trial) -> float:
    """The share of held-out values that lie within their 90% interval."""
    pairs = zip(trial.nodes, validation.folds, strict=True)
    levels = [node.cdf(rows.cells) for node, (_, rows) in pairs if isinstance(node, GatedNode)]
    return float(np.mean(abs(np.concatenate(levels) - 0.5) <= 0.45))


def _overcovers(validation: Validation, trial: Trial) -> bool:
    return _coverage(validation, trial) > _MOST_COVERED + 2 * math.sqrt(0.9 * 0.1 / len(trial.scores))


def is_blurred(validation: Validation, smooth: Trial) -> bool:
    """Whether a continuous child depends narrowly on a parent, and its intervals seem too wide."""
    child, *parents = validation.sample.columns
    is_continuous = [parent.grid is not None for parent in parents]
    if not child.grid or not any(is_continuous):
        return False
    is_narrow = steepness_of(validation.training)[is_continuous].max() > _STEEP
    return bool(is_narrow) and _coverage(validation, smooth) > _SUSPECT


def best_ridge(validation: Validation, smooth: Trial, has_room: Callable[[Sequence[int]], bool]) -> Trial:
    """A ridge in place of a blurred trial, if one helps.

    Even a ridge's hats can be too coarse. Then it takes steps, as the child's spread within those is real.
    Steps also suit rounded parents, whose values lie midway between two hats.
    """
    best = None
    for ridge in _candidates(validation.training, has_room):
        best = best_of(best, validation.trial(ridge, best))
    if best is None or best.mean < smooth.mean - _WORTH_CALIBRATION:
        return smooth
    recipe = best.recipe
    assert isinstance(recipe, Ridge)
    is_worth, is_wide = best.mean > smooth.mean + _WORTH_A_RIDGE, _overcovers(validation, best)
    steps = validation.trial(recipe.in_steps()) if is_worth or is_wide else None
    cures = steps and is_wide and not _overcovers(validation, steps)
    if steps and cures and steps.mean > smooth.mean - _WORTH_CALIBRATION:
        return steps
    if not is_worth:
        return smooth
    return steps if steps and steps.mean > best.mean else best


def _candidates(sample: Sample, has_room: Callable[[Sequence[int]], bool]) -> Iterator[Ridge]:
    """The finest ridges that the tree can take: along the steep parents alone, and along all."""
    steepness = steepness_of(sample) * [parent.grid is not None for parent in sample.parents]
    steep = np.flatnonzero(steepness > _MINOR * steepness.max()).tolist()
    for used in dict.fromkeys([tuple(steep), tuple(range(len(steepness)))]) if steep else ():
        ridges = ((Ridge.of(sample, used, most), most) for most in _COMBINATIONS)
        fitting = (own for own, most in ridges if math.prod(own.sizes[1:]) <= most and has_room(own.sizes))
        if ridge := next(fitting, None):
            yield ridge
            if sample.child.grid and sample.child.grid.logarithmic:
                yield replace(ridge, in_logs=True)
