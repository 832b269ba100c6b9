"""Settling every node's parents and recipe, on complete rows: expected rows would favour their maker."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

from lazyjt.arrays import Floats
from lazyjt.learning.calibration import best_ridge, is_blurred
from lazyjt.learning.cliques import has_room
from lazyjt.learning.columns import Column
from lazyjt.learning.graphs import Parents
from lazyjt.learning.nodes import GatedNode
from lazyjt.learning.regions import winners
from lazyjt.learning.ridges import Ridge
from lazyjt.learning.samples import first_sample
from lazyjt.learning.selection import Finalists, finalists, idle_parent
from lazyjt.learning.tempering import tempered
from lazyjt.learning.validation import Trial, Validation

_SELECTION_ROWS = 50_000


def _pruned(
    columns: Sequence[Column], cells: Floats, family: tuple[int, ...], forms: Collection[str], prune: bool
) -> tuple[tuple[int, ...], Validation, Finalists]:
    """The search scores stand-ins, so a node may have parents that its real conditional does without."""
    while True:
        validation = Validation(first_sample(columns, cells, family).take(slice(_SELECTION_ROWS)))
        found = finalists(validation, forms)
        if not prune or len(family) < 3 or (idle := idle_parent(validation, found.best)) is None:
            return family[1:], validation, found
        family = family[: idle + 1] + family[idle + 2 :]


def _sizes(trial: Trial | None) -> list[int]:
    return trial.nodes[0].sizes if trial and isinstance(trial.nodes[0], GatedNode) else []


def _without_unused(parents: tuple[int, ...], trial: Trial) -> tuple[tuple[int, ...], Trial]:
    recipe = trial.recipe
    if not isinstance(recipe, Ridge):
        return parents, trial
    used = [gate.size > 1 for gate in recipe.gates]
    fewer = replace(recipe, gates=tuple(compress(recipe.gates, used)))
    return tuple(compress(parents, used)), replace(trial, recipe=fewer)


def choose(
    columns: Sequence[Column],
    cells: Floats,
    parents: Parents,
    forms: Sequence[Collection[str]],
    prune: bool,
    tick: Callable[[], object],
) -> tuple[Parents, list[Trial]]:
    """Each node's parents, less the idle ones if `prune`, and the winning trial among its `forms`."""
    parents, candidates, blurred = list(parents), [], {}
    for child, own in enumerate(parents):
        parents[child], validation, found = _pruned(columns, cells, (child, *own), forms[child], prune)
        candidates.append(found)
        if "smooth" in forms[child] and found.explicit and is_blurred(validation, found.explicit):
            blurred[child] = validation.sample, found.explicit
        tick()
    # Ridges come last, as they get the room that the other nodes leave in the tree.
    for child, (sample, smooth) in blurred.items():
        sizes = {n: _sizes(found.explicit) for n, found in enumerate(candidates) if _sizes(found.explicit)}
        fits = partial(has_room, columns, parents, cells.shape[1], sizes, child)
        candidates[child] = replace(candidates[child], explicit=best_ridge(Validation(sample), smooth, fits))
    trials = winners(columns, parents, candidates)
    for child in blurred if prune else ():
        parents[child], trials[child] = _without_unused(parents[child], trials[child])
    return parents, tempered(columns, cells[:, :_SELECTION_ROWS], trials)
