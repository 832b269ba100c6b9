"""Checking intervals as queries give them, and flattening or sharpening the conditionals behind bad ones.

Given the rest of a row, a column's density is the product of its own conditional and its children's. Each
may be right on its own while the product is too narrow: where an edge is absent, errors that go together
count as independent evidence. So the check is on that product, and the cure may lie with any of its factors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from lazyjt.arrays import Floats, Ints
from lazyjt.learning.columns import Column
from lazyjt.learning.samples import Node, Recipe, Sample
from lazyjt.learning.validation import FOLDS, Trial

_GLANCE, _MOST_ROWS, _LEAST_ROWS = 200, 1000, 40
_POINTS, _PIECES = 16, 32  # cells on either side of a value, and over the whole range
_LOW, _HIGH = 0.89, 0.925  # the coverage aimed at
_SLACK = 0.018  # how far from that a column is left alone
# What a miss costs, in nats for each row. Where columns pull against each other, the narrow one prevails.
_COVERAGES = (0.0, 0.855, 0.87, _LOW, _HIGH, 0.94, 1.0)
_COSTS = (30.0, 0.25, 0.05, 0.0, 0.0, 0.04, 0.9)
_LEAST_GAIN = 1e-3
_STEP, _MOST_STEPS, _ROUNDS = 1.15, 8, 10


@dataclass(frozen=True)
class Tempered:
    """A recipe whose density is raised to a power: below 1 that flattens it."""

    recipe: Recipe
    power: float

    def fit(self, sample: Sample) -> Node:
        return self.recipe.fit(sample).tempered(self.power)


class _Factor:
    """A node's conditional, which judges each row as fitted without that row's fold."""

    def __init__(self, trial: Trial, columns: Sequence[Column], cells: Floats) -> None:
        numbers = {column.name: number for number, column in enumerate(columns)}
        self.family = [numbers[column.name] for column in trial.nodes[0].columns]
        self.is_complete = np.asarray(~np.isnan(cells[self.family]).any(axis=0))
        self.folds = (self.is_complete.cumsum() - 1) % FOLDS
        self.held_out = np.flatnonzero(self.is_complete & (self.folds < len(trial.nodes)))
        self._cells, self._nodes = cells, {0: trial.nodes}

    def log_density(self, step: int, rows: Ints, member: int, points: Floats) -> Floats:
        """At the power ``_STEP**step``, with each row's `points` in place of its cell of one member."""
        if step not in self._nodes:
            self._nodes[step] = tuple(node.tempered(_STEP**step) for node in self._nodes[0])
        result, folds = np.empty(points.shape), self.folds[rows] % len(self._nodes[0])
        for fold in np.unique(folds).tolist():
            own = folds == fold
            cells = self._cells[np.ix_(self.family, rows[own])].repeat(points.shape[1], axis=1)
            cells[self.family.index(member)] = points[own].ravel()
            result[own] = self._nodes[step][fold].log_density(cells).reshape(-1, points.shape[1])
        return result

    def score(self, step: int) -> float:
        """The held-out log-likelihood for each row."""
        rows, child = self.held_out[: 2 * _MOST_ROWS], self.family[0]
        return float(self.log_density(step, rows, child, self._cells[child, rows, None]).mean())


class _Intervals:
    """One column's 90% intervals given the rest of each row."""

    def __init__(self, column: Column, number: int, values: Floats, factors: dict[int, _Factor], most: int):
        assert column.grid is not None
        self.number, self.factors = number, factors
        rows = factors[number].held_out
        is_complete = np.array([own.is_complete[rows] for own in factors.values()]).all(axis=0)
        self.rows = rows.compress(is_complete)[:most]
        # Cells that narrow towards the true value resolve the peak there, and the knots any other peaks.
        grid, values = column.grid, values[self.rows, None]
        offsets = np.geomspace(np.diff(grid.knots).min() / 6, grid.span / 2, _POINTS)
        knots = np.tile(grid.coarse(_PIECES), (len(values), 1))
        edges = np.sort(np.hstack([values - offsets, values, values + offsets, knots]), axis=1)
        self._points, self._widths = (edges[:, :-1] + edges[:, 1:]) / 2, np.diff(edges)
        self._is_below = self._points < values
        self._logs: dict[tuple[int, int], Floats] = {}

    def coverage(self, steps: Sequence[int]) -> float:
        """The share of values within their interval. One near an end counts in part, for less noise."""
        if len(self.rows) < _LEAST_ROWS:
            return 0.9
        for node, factor in self.factors.items():
            if (node, steps[node]) not in self._logs:
                self._logs[node, steps[node]] = factor.log_density(
                    steps[node], self.rows, self.number, self._points
                )
        logs = np.sum([self._logs[node, steps[node]] for node in self.factors], axis=0)
        masses = np.exp(logs - logs.max(axis=1)[:, None]) * self._widths + 1e-300
        deviations = abs(ndtri((masses * self._is_below).sum(axis=1) / masses.sum(axis=1)))
        return float(np.clip(0.5 + (ndtri(0.95) - deviations) / 0.4, 0, 1).mean())

    def is_off(self, steps: Sequence[int], slack: float = 0.0) -> bool:
        """Whether the coverage misses its aim."""
        return not _LOW - slack <= self.coverage(steps) <= _HIGH + slack

    def cost(self, steps: Sequence[int]) -> float:
        """The miss, in nats for each row."""
        return float(np.interp(self.coverage(steps), _COVERAGES, _COSTS))


def tempered(columns: Sequence[Column], cells: Floats, trials: Sequence[Trial]) -> list[Trial]:
    """The trials, with powers that bring coverage towards 90% as far as that is worth the likelihood lost."""
    factors, steps = [_Factor(trial, columns, cells) for trial in trials], [0] * len(trials)
    checks, suspects = {}, []
    for number in [number for number, column in enumerate(columns) if column.grid]:
        own = {node: factor for node, factor in enumerate(factors) if number in factor.family}
        glance, checks[number] = (
            _Intervals(columns[number], number, cells[number], own, most) for most in (_GLANCE, _MOST_ROWS)
        )
        if glance.is_off(steps):
            suspects.append(checks[number])
    due = [check for check in suspects if check.is_off(steps, _SLACK)]
    for _ in range(_ROUNDS):
        moved = {node for check in due for node in _improve(check, checks, steps)}
        members = {member for node in moved for member in factors[node].family}
        due = [check for number, check in checks.items() if number in members and check.is_off(steps)]
    return [
        replace(trial, recipe=Tempered(trial.recipe, _STEP**step)) if step else trial
        for trial, step in zip(trials, steps, strict=True)
    ]


def _improve(check: _Intervals, checks: dict[int, _Intervals], steps: list[int]) -> list[int]:
    """Make the best change to `steps` for one column's intervals, if any pays. Returns the nodes changed."""
    way = 1 if check.coverage(steps) > _HIGH else -1
    strides = (1, 3) if check.is_off(steps, 2 * _SLACK) else (1,)
    moves = [
        (_gain(factor, checks, steps, node, step), node, step)
        for node, factor in check.factors.items()
        for step in [steps[node] + way * stride for stride in strides]
        if node in checks and abs(step) <= _MOST_STEPS
    ]
    gain, node, step = max(moves, default=(0, 0, 0))
    if gain <= _LEAST_GAIN:
        return []
    steps[node] = step
    return [node]


def _gain(factor: _Factor, checks: dict[int, _Intervals], steps: list[int], node: int, step: int) -> float:
    """What another power for one node does for the likelihood, and for its family's intervals."""
    after = [*steps[:node], step, *steps[node + 1 :]]
    touched = [checks[member] for member in factor.family if member in checks]
    saved = sum(check.cost(steps) - check.cost(after) for check in touched)
    return saved + factor.score(step) - factor.score(steps[node])
