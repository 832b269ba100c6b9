"""Settling every node's parents and recipe, on complete rows: expected rows would favour their maker."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from lazyjt.arrays import Floats
from lazyjt.learning.cliques import has_room
from lazyjt.learning.columns import Column
from lazyjt.learning.graphs import Parents
from lazyjt.learning.regions import winners
from lazyjt.learning.ridges import Ridge, best_ridge
from lazyjt.learning.samples import first_sample
from lazyjt.learning.selection import Finalists, finalists, idle_parents
from lazyjt.learning.validation import Trial, Validation

_SELECTION_ROWS = 50_000


class _Choices:
    """The parents so far, and the sizes of the ridges that share the room in the tree."""

    def __init__(self, columns: Sequence[Column], cells: Floats, parents: Parents) -> None:
        self.columns, self.cells, self.parents = columns, cells, list(parents)
        self.ridges: dict[int, Sequence[int]] = {}

    def finalists(self, child: int, forms: Collection[str], prune: bool) -> Finalists:
        """The search scores stand-ins, so a node may have parents that its real conditional does without."""
        while True:
            own = self.parents[child]
            sample = first_sample(self.columns, self.cells, (child, *own)).take(slice(_SELECTION_ROWS))
            found = finalists(validation := Validation(sample), forms)
            idle = idle_parents(validation, found.best) if prune and own else []
            if not idle and "smooth" in forms and found.explicit:
                ridge = best_ridge(validation, found.explicit, lambda sizes: self._has_room(child, sizes))
                if ridge and isinstance(ridge.recipe, Ridge):
                    found, self.ridges[child] = replace(found, explicit=ridge), ridge.recipe.sizes
                    idle = [n for n, gate in enumerate(ridge.recipe.gates) if prune and gate.size == 1]
            if not idle:
                return found
            self.ridges.pop(child, None)
            self.parents[child] = own[: idle[0]] + own[idle[0] + 1 :]

    def _has_room(self, child: int, sizes: Sequence[int]) -> bool:
        return has_room(self.columns, self.parents, self.cells.shape[1], self.ridges | {child: sizes})


def choose(
    columns: Sequence[Column],
    cells: Floats,
    parents: Parents,
    forms: Sequence[Collection[str]],
    prune: bool,
    tick: Callable[[], object],
) -> tuple[Parents, list[Trial]]:
    """Each node's parents, less the idle ones if `prune`, and the winning trial among its `forms`."""
    choices, candidates = _Choices(columns, cells, parents), []
    for child, own in enumerate(forms):
        candidates.append(choices.finalists(child, own, prune))
        tick()
    return choices.parents, winners(columns, choices.parents, candidates)
