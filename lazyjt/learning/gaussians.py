"""Conditional linear Gaussians, whose configurations of the discrete parents borrow from each other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lazyjt.arrays import Floats, Ints
from lazyjt.learning.columns import Column
from lazyjt.learning.gates import Gate
from lazyjt.learning.pilots import student_shares
from lazyjt.learning.samples import Sample, configurations
from lazyjt.learning.splines import Splines
from lazyjt.models.bayesian import BayesianNetwork
from lazyjt.models.linear_gaussian import LinearGaussian

_FREE = 1e-9  # a penalty that only keeps collinear parents solvable
_NEARLY_NORMAL = 127  # degrees of freedom


def _regressors(parents: tuple[Column, ...], cells: Floats) -> Floats:
    """A row of ones, then each continuous parent in units of its range."""
    rows = [
        column.grid.standardised(values) for column, values in zip(parents, cells, strict=True) if column.grid
    ]
    return np.array([np.ones(cells.shape[1]), *rows])


@dataclass(frozen=True, eq=False)
class GaussianNode:
    """For each configuration of the discrete parents, coefficients of the `_regressors` and a deviation."""

    columns: tuple[Column, ...]
    coefficients: Floats
    stds: Floats
    form = "gaussian"
    detail = ""

    def _moments(self, given: Floats) -> tuple[Floats, Floats]:
        rows, regressors = configurations(self.columns[1:], given), _regressors(self.columns[1:], given)
        return np.einsum("rk,kr->r", self.coefficients[rows], regressors), self.stds[rows]

    def log_density(self, cells: Floats) -> Floats:
        means, stds = self._moments(cells[1:])
        return np.asarray(-(((cells[0] - means) / stds) ** 2) / 2 - np.log(stds * math.sqrt(2 * math.pi)))

    def tempered(self, power: float) -> GaussianNode:
        return replace(self, stds=self.stds / math.sqrt(power))

    def prior(self, gates: Sequence[Gate], basis: Splines | None) -> Floats:
        """Its likeness in splines, as a pilot gives it."""
        grid, shape = self.columns[0].grid, [gate.size for gate in gates]
        assert grid is not None
        assert basis is not None
        # The first step of a gate has no anchor, and stands for the first state, or for any value.
        points = [
            np.nan_to_num(gate.anchors, neginf=np.median(column.grid.knots) if column.grid else 0)
            for column, gate in zip(self.columns[1:], gates, strict=True)
        ]
        means, stds = self._moments(
            np.reshape(np.meshgrid(*points, indexing="ij"), (len(gates), math.prod(shape)))
        )
        means, variances = grid.standardised(means), (stds / grid.span) ** 2
        return student_shares(
            gates, grid, basis, means.reshape(shape), variances.reshape(shape), _NEARLY_NORMAL
        )

    def add_to(self, network: BayesianNetwork) -> None:
        child, *parents = self.columns
        grids = {column.name: column.grid for column in parents if column.grid}
        slopes = self.coefficients[:, 1:] / [grid.span for grid in grids.values()]
        intercepts = self.coefficients[:, 0] - slopes @ [grid.knots[0] for grid in grids.values()]
        rows = [
            LinearGaussian(intercept, dict(zip(grids, own, strict=True)), std=std)
            for intercept, own, std in zip(intercepts, slopes, self.stds, strict=True)
        ]
        nested = np.fromiter(rows, object).reshape([column.states for column in parents if column.states])
        network.add_continuous(child.name, nested.tolist(), [column.name for column in parents])


@dataclass(frozen=True)
class Gaussian:
    """A recipe: by how many rows' worth each configuration's line and variance are drawn to shared ones."""

    slope_strength: float
    variance_strength: float

    def fit(self, sample: Sample) -> GaussianNode:
        grid = sample.child.grid
        assert grid is not None
        shared, moments, is_tie = sample.once("moments", lambda: _statistics(sample))
        gram, cross, squares, rows = (
            moments[:, :-1, :-1],
            moments[:, :-1, -1],
            moments[:, -1, -1],
            moments[:, 0, 0],
        )
        # A configuration's line may turn about its own centre, as if rows of the usual spread held it back.
        centres = (gram[:, 0] + _FREE * gram[:, 0].sum(axis=0)) / (rows + _FREE * rows.sum())[:, None]
        through = centres[:, :, None] * centres[:, None, :]
        spread = (gram - rows[:, None, None] * through).sum(axis=0) / rows.sum()
        penalty = self.slope_strength * (spread + through / 16) + _FREE * np.eye(len(spread))
        inverse = np.linalg.inv(gram + penalty)
        change = np.einsum("cij,cj->ci", inverse, cross)
        squares = squares - 2 * (change * cross).sum(axis=1) + np.einsum("ci,cij,cj->c", change, gram, change)
        freedom = np.maximum(rows - np.einsum("cij,cji->c", inverse, gram), 0)
        pooled = max(squares.sum(), 0) / max(freedom.sum() - 1, 1)
        variances = (np.maximum(squares, 0) + self.variance_strength * pooled) / (
            freedom + self.variance_strength
        )
        # Rounding is noise of its own; and a value that is merely repeated says nothing finer than the grid.
        least = np.where(is_tie, grid.span / grid.pieces / 2, grid.resolution / math.sqrt(12))
        return GaussianNode(sample.columns, shared + change, np.maximum(np.sqrt(variances), least))


def _statistics(sample: Sample) -> tuple[Floats, Floats, Floats]:
    """By configuration: the additive fit, moments of its regressors and errors, and if all values tie."""
    count = math.prod(column.states or 1 for column in sample.parents)
    rows = configurations(sample.parents, sample.cells[1:])
    regressors, values = _regressors(sample.parents, sample.cells[1:]), sample.cells[0]
    shared = _additive(sample.at_most(20_000), count)
    terms = [*regressors, values - np.einsum("rk,kr->r", shared[rows], regressors)]
    moments = np.empty((count, len(terms), len(terms)))
    for i, j in zip(*np.triu_indices(len(terms)), strict=True):
        moments[:, i, j] = moments[:, j, i] = np.bincount(rows, sample.weights * terms[i] * terms[j], count)
    last = np.zeros(count)
    last[rows] = values
    return shared, moments, np.bincount(rows, values != last[rows], count) == 0


def _additive(sample: Sample, count: int) -> Floats:
    """Common slopes, and intercepts that add up an effect for each discrete parent's state."""
    sizes = [column.states for column in sample.parents if column.states]

    def indicators(rows: Ints) -> Floats:
        states = np.unravel_index(rows, sizes) if sizes else ()
        blocks = [np.eye(size)[:, own] for size, own in zip(sizes, states, strict=True)]
        return np.vstack([np.empty((0, len(rows))), *blocks])

    regressors, centre = _regressors(sample.parents, sample.cells[1:]), sample.cells[0].mean()
    design = np.vstack([regressors, indicators(configurations(sample.parents, sample.cells[1:]))])
    penalties = np.where(np.arange(len(design)) < len(regressors), _FREE, 0.01)
    weighted = design * sample.weights
    fitted = np.linalg.solve(weighted @ design.T + np.diag(penalties), weighted @ (sample.cells[0] - centre))
    shared = np.tile(fitted[: len(regressors)], (count, 1))
    shared[:, 0] += centre + fitted[len(regressors) :] @ indicators(np.arange(count))
    return shared
