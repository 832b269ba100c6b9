"""The rows that one node is learned from, and what every learned node can do."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from lazyjt.arrays import Bools, Floats, Ints
from lazyjt.learning.columns import Column
from lazyjt.models.bayesian import BayesianNetwork

_FEW_ROWS = 10
_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class Sample:
    """Weighted, complete rows of a family: `cells` is (columns, rows), the child first."""

    columns: tuple[Column, ...]
    cells: Floats
    weights: Floats
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def child(self) -> Column:
        """The column whose distribution is learned."""
        return self.columns[0]

    @property
    def parents(self) -> tuple[Column, ...]:
        """The columns that it is conditioned on."""
        return self.columns[1:]

    def once(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """Something that several candidates for the node would each compute from these rows."""
        if key not in self._memo:
            self._memo[key] = compute()
        result: _Result = self._memo[key]
        return result

    def take(self, rows: slice | Bools | Ints) -> Sample:
        """Some of the rows."""
        return Sample(self.columns, np.ascontiguousarray(self.cells[:, rows]), self.weights[rows])

    def without(self, parent: int) -> Sample:
        """The same rows without one of the parents."""
        columns = self.columns[: parent + 1] + self.columns[parent + 2 :]
        return Sample(columns, np.delete(self.cells, parent + 1, axis=0), self.weights)

    def at_most(self, count: int) -> Sample:
        """Evenly spaced rows, if there are more than `count`."""
        if len(self) <= count:
            return self
        return self.once(count, lambda: self.take(np.linspace(0, len(self) - 1, count).astype(np.int64)))


def complete_sample(columns: Sequence[Column], cells: Floats, family: Sequence[int]) -> Sample:
    """The rows that have every member of a family."""
    own = cells[list(family)]
    own = own.compress(~np.isnan(own).any(axis=0), axis=1)
    return Sample(tuple(columns[member] for member in family), own, np.ones(own.shape[1]))


def first_sample(columns: Sequence[Column], cells: Floats, family: Sequence[int]) -> Sample:
    """A family's complete rows. If there are next to none, other rows fill the gaps, to start EM."""
    sample = complete_sample(columns, cells, family)
    if len(sample) >= _FEW_ROWS:
        return sample
    filled = cells[list(family)].compress(~np.isnan(cells[family[0]]), axis=1)
    for values, member in zip(filled, family, strict=True):
        gaps = np.isnan(values)
        values[gaps] = np.resize(cells[member, ~np.isnan(cells[member])], gaps.sum())
    return Sample(sample.columns, filled, np.ones(filled.shape[1]))


class Node(Protocol):
    """A fitted conditional distribution."""

    @property
    def columns(self) -> tuple[Column, ...]:
        """The child, then its parents."""

    @property
    def form(self) -> str:
        """One of "table", "motbf", "smooth" and "gaussian"."""

    @property
    def detail(self) -> str:
        """Its size, in words."""

    def log_density(self, cells: Floats) -> Floats:
        """The log of the child's probability or density, for cells laid out as in a `Sample`."""

    def tempered(self, power: float) -> Node:
        """A continuous child's density raised to a power, and normalised."""

    def add_to(self, network: BayesianNetwork) -> None:
        """Add the child to a network that has its parents."""


class Recipe(Protocol):
    """A form of conditional, with its size and strength of smoothing settled."""

    def fit(self, sample: Sample) -> Node:
        """Estimate the parameters."""


def configurations(columns: tuple[Column, ...], cells: Floats) -> Ints:
    """Each row's position among the joint states of the discrete columns, the last one fastest."""
    positions = np.zeros(cells.shape[1], np.int64)
    for column, values in zip(columns, cells, strict=True):
        if column.states:
            positions = positions * column.states + values.astype(np.int64)
    return positions
