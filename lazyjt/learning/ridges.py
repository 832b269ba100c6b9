"""A child that its parents all but determine, such as a total, a product or a ratio.

Its density is a thin ridge along a regression. Hats that resolve one are too many to have shares of their
own. So each combination of them points to a level, the child's spline that is nearest to the regression, and
all combinations at a level have the same shares: bells around it, mixed as the errors near that level are.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from lazyjt.arrays import Floats
from lazyjt.learning.columns import Column
from lazyjt.learning.effects import at_anchors
from lazyjt.learning.gates import Gate, Hats, Steps, joint_local
from lazyjt.learning.grids import Grid
from lazyjt.learning.nodes import GatedNode
from lazyjt.learning.pilots import VAGUE, Regression, pilot_of, steepness_of, trends
from lazyjt.learning.samples import Sample
from lazyjt.learning.shares import densities
from lazyjt.learning.splines import FINEST, Local, Splines

_PIECES = (1, 2, 4, 8, 16, 24, 32, 48, FINEST, 2 * FINEST, 3 * FINEST, 4 * FINEST)
_MOST_ROWS, _STEPS = 20_000, 20
_BANDS, _POOLING = 8, 10.0  # ranges of levels that mix the bells alike, and the rows that draw them together


@dataclass(frozen=True)
class Ridge:
    """A recipe: the gates, the child's splines, and whether the regression takes positive columns' logs."""

    gates: tuple[Gate, ...]
    basis: Splines
    in_logs: bool = False

    @classmethod
    def of(cls, sample: Sample, used: Collection[int], combinations: int) -> Ridge:
        """Gates with at most so many combinations. A steeper parent gets more hats, an unused one none."""
        steepness, grids = steepness_of(sample), {n: own for n in used if (own := sample.parents[n].grid)}
        gates = [gate if n in used else Steps() for n, gate in enumerate(trends(sample, 1))]
        offers = [(-steepness[n] / before, n, pieces) for n in grids for before, pieces in pairwise(_PIECES)]
        for _, n, pieces in sorted(offers):
            finer = [*gates[:n], Hats(grids[n].refined(math.ceil(pieces / FINEST)), pieces), *gates[n + 1 :]]
            gates = finer if math.prod(gate.size for gate in finer) <= combinations else gates
        assert sample.child.grid is not None
        parts = min(math.ceil(2 * max(gates[n].size for n in grids) / FINEST), _PIECES[-1] // FINEST)
        return cls(tuple(gates), sample.child.grid.refined(parts).basis(_PIECES[-1]))

    @property
    def sizes(self) -> list[int]:
        """The number of functions of the child, and of each parent."""
        return [self.basis.size, *(gate.size for gate in self.gates)]

    def in_steps(self) -> Ridge:
        """The same with intervals for hats."""
        gates = (
            Steps.along(gate.grid.rounded(gate.pieces), gate.pieces) if isinstance(gate, Hats) else gate
            for gate in self.gates
        )
        return replace(self, gates=tuple(gates))

    def fit(self, sample: Sample) -> GatedNode:
        grid, centres = sample.child.grid, self.basis.means
        assert grid is not None
        means = np.clip(
            self._means(sample).ravel(), grid.knots[0] - grid.span / 4, grid.knots[-1] + grid.span / 4
        )
        levels = ((centres[:-1] + centres[1:]) / 2).searchsorted(means)
        some = sample.at_most(_MOST_ROWS)
        members, values = joint_local(self.gates, some.cells[1:])
        gate = Local(levels[members], values)
        shares = _mixed_bells(grid, self.basis, gate, some)
        return GatedNode(sample.columns, self.gates, self.basis, shares, levels)

    def _means(self, sample: Sample) -> Floats:
        """The regression at each combination of the gates' anchors."""
        anchors = [gate.anchors for gate in self.gates]
        if self.in_logs:
            anchors = [_logs(column, own) for column, own in zip(sample.parents, anchors, strict=True)]
            sample = sample.once("logs", lambda: _in_logs(sample))
        gates = [
            trend if gate.size > 1 else gate for trend, gate in zip(trends(sample), self.gates, strict=True)
        ]
        pilot = pilot_of(gates, sample)
        assert isinstance(pilot, Regression)
        means: Floats = pilot.grid.knots[0] + pilot.grid.span * at_anchors(gates, pilot.location, anchors)
        return np.exp(np.minimum(means, 700)) if self.in_logs else means


def _logs(column: Column, values: Floats) -> Floats:
    grid = column.grid
    return np.log(np.maximum(values, grid.knots[0] / 2)) if grid and grid.logarithmic else values


def _in_logs(sample: Sample) -> Sample:
    columns = [
        replace(own, grid=own.grid.logarithmic or own.grid) if own.grid else own for own in sample.columns
    ]
    cells = [_logs(column, own) for column, own in zip(sample.columns, sample.cells, strict=True)]
    return Sample(tuple(columns), np.array(cells), sample.weights)


def _bells(grid: Grid, basis: Splines) -> Floats:
    """Shares around each level, each twice as wide as the last: (widths, levels, splines)."""
    centres, masses = grid.standardised(basis.means), basis.masses / grid.span
    widths = 2.0 ** np.arange(max(np.log2(masses.min() / 4), -20), -2)
    falls = (centres - centres[:, None]) ** 2 / (2 * widths**2)[:, None, None]
    bells = np.exp(-falls, where=falls < 20, out=np.zeros(falls.shape)) * masses
    return np.asarray(bells / bells.sum(axis=2, keepdims=True))


def _mixed_bells(grid: Grid, basis: Splines, levels: Local, sample: Sample) -> Floats:
    """Each level's shares. EM weighs the bells, and so takes out the blur that hats and splines add."""
    vague = np.tile(grid.background(basis), (basis.size, 1))
    parts, child = [*_bells(grid, basis), vague], basis.densities(sample.cells[0])
    likelihoods = np.array([densities(levels, child, part) for part in parts]).T * grid.span + 1e-300
    bands = Splines(np.linspace(0, basis.size - 1, _BANDS), 1)
    blends = bands.matrix((levels.members * levels.values).sum(axis=1))
    weights = np.full((bands.size, len(parts)), 1 / len(parts))
    for _ in range(_STEPS):
        pulls = sample.weights / np.einsum("rp,rp->r", blends @ weights, likelihoods)
        counts = weights * ((blends.T * pulls) @ likelihoods)
        pooled = counts.sum(axis=0) + 1 / len(parts)
        weights = counts + _POOLING * pooled / pooled.sum()
        weights /= weights.sum(axis=1, keepdims=True)
    shares = np.einsum("lp,plk->lk", bands.matrix(np.arange(float(basis.size))) @ weights, parts)
    return np.asarray((1 - VAGUE) * shares + VAGUE * vague)
