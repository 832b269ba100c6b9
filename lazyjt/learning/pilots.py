"""Regressions of a child on its parents, towards which its learned distributions are shrunk.

Where rows are many they decide. Where they are few or absent, the child follows the trend of this pilot.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import softmax

from lazyjt.arrays import Floats
from lazyjt.compiled import kernel, vectorised
from lazyjt.learning.effects import (
    FREE,
    at_anchors,
    best_penalties,
    design_of,
    gram_of,
    penalties_of,
    spans_of,
)
from lazyjt.learning.gates import Gate, Hats, Steps
from lazyjt.learning.grids import Grid
from lazyjt.learning.samples import Sample
from lazyjt.learning.splines import Splines

_PILOT_ROWS = 8000
VAGUE = 0.002  # the share of a prior that ignores the parents


def _median(values: Floats) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _student(squares: Floats, weights: Floats, freedom: int) -> tuple[float, Floats]:
    """Fit the squared scale of Student's t to squared errors. Also returns the trust in each row."""
    variance = _median(squares) * 2
    for _ in range(3):
        trust = weights / (freedom * variance + squares)
        variance = float(trust @ squares / trust.sum())
    return variance, trust


def _log_likelihood(squares: Floats, weights: Floats, freedom: int, variance: float) -> float:
    height = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(freedom * variance) / 2
    return float(
        height * weights.sum() - weights @ np.log(1 + squares / (freedom * variance)) * (freedom + 1) / 2
    )


@vectorised
def _bell(centres: Floats, masses: Floats, mean: float, spread: float, squarings: int, out: Floats) -> float:
    """Fill `out` in proportion to ``masses / (spread + (centres - mean)**2) ** 2**squarings``; sum it."""
    nearest, total = 1e300, 0.0
    for k in range(len(out)):
        out[k] = spread + (centres[k] - mean) ** 2
        nearest = min(nearest, out[k])
    for k in range(len(out)):
        out[k] = nearest / out[k]
    for _ in range(squarings):
        for k in range(len(out)):
            out[k] = max(out[k] * out[k], 1e-100)  # subnormal numbers are slow
    for k in range(len(out)):
        out[k] *= masses[k]
        total += out[k]
    return total


@kernel
def _bells(
    centres: Floats,
    masses: Floats,
    vague: Floats,
    means: Floats,
    spreads: Floats,
    squarings: int,
    out: Floats,
) -> None:
    for row in range(len(out)):
        own = out[row]
        scale = (1 - VAGUE) / _bell(centres, masses, means[row], spreads[row], squarings, own)
        for k in range(len(own)):
            own[k] = own[k] * scale + VAGUE * vague[k]


def student_shares(
    gates: Sequence[Gate], grid: Grid, basis: Splines, means: Floats, variances: Floats, freedom: int
) -> Floats:
    """Shares of the splines (last axis) that imitate Student's t, given its parameters at the gates' anchors.

    Those are in units of the grid's range. `freedom` is one less than a power of 2, so products suffice.
    """
    centres = grid.standardised(basis.means)
    # The splines' width adds to the spread, as does blending anchors.
    blur = np.interp(means, centres, basis.variances / grid.span**2)
    for axis, gate in enumerate(gates):
        if isinstance(gate, Hats):
            blur = blur + np.gradient(means, axis=axis) ** 2 / 6
    spreads = freedom * np.maximum(variances - blur * (1 - 2 / freedom), 0.4 * blur).ravel()
    shares, means = np.empty((len(spreads), basis.size)), np.clip(means, -0.25, 1.25).ravel()
    masses, squarings = basis.masses / grid.span, freedom.bit_length() - 1
    _bells(centres, masses, grid.background(basis), means, spreads, squarings, shares)
    return shares


@dataclass(frozen=True, eq=False)
class Regression:
    """A regression with Student's t errors of varying scale, in units of the range of the child's `grid`."""

    grid: Grid
    location: Floats
    log_scale: Floats
    scales: Floats  # the least, the typical and the greatest among the rows
    freedom: int

    @classmethod
    def of(cls, gates: Sequence[Gate], sample: Sample, grid: Grid) -> Regression:
        """Fit by iteratively reweighted least squares."""
        design, values = design_of(gates, sample), grid.standardised(sample.cells[0])
        least = grid.resolution / grid.span / 4
        weights, trust, typical = sample.weights, sample.weights, 1.0
        gram, penalties = gram_of(design, weights), penalties_of(gates, 10)
        of_scale = np.linalg.inv(gram + np.diag(10 * penalties_of(gates, 30)))
        for step in range(3):
            if step:
                trust = trust * (weights.sum() / trust.sum())
                gram = gram_of(design, trust)
            if step == 1:
                penalties = best_penalties(gates, design, gram, values, trust, typical)
            location = np.asarray(
                np.linalg.solve(gram + np.diag(penalties), design @ (trust * values)), np.float64
            )
            squares = (values - location @ design) ** 2 + least**2
            typical = _median(errors := np.sqrt(squares))
            log_scale = of_scale @ (design @ (weights * np.log(errors + 0.2 * typical)))
            scales = np.exp(log_scale @ design)
            squares /= scales**2
            trust = _student(squares, weights, 7)[1] / scales**2
        variances = {freedom: _student(squares, weights, freedom)[0] for freedom in (3, 7, 15, 31)}
        freedom = max(variances, key=lambda own: _log_likelihood(squares, weights, own, variances[own]))
        factor = math.sqrt(variances[freedom])
        log_scale[0] += math.log(factor) / FREE
        return cls(
            grid,
            location,
            log_scale,
            factor * np.array([scales.min(), _median(scales), scales.max()]),
            freedom,
        )

    def steepness(self, gates: Sequence[Gate]) -> Floats:
        """For each parent, how many typical errors its own effect spans."""
        return np.asarray(spans_of(gates, self.location) / self.scales[1])

    def prior(self, gates: Sequence[Gate], basis: Splines | None) -> Floats:
        """The share of each of the child's splines (last axis) at each combination of the gates' anchors."""
        assert basis is not None
        variances = np.exp(2 * np.clip(at_anchors(gates, self.log_scale), *np.log(self.scales[::2])))
        return student_shares(
            gates, self.grid, basis, at_anchors(gates, self.location), variances, self.freedom
        )


@dataclass(frozen=True, eq=False)
class Discriminant:
    """A discrete child's frequencies, tilted by linear discriminants if a parent acts along a trend."""

    frequencies: Floats
    slopes: Floats | None = None

    @classmethod
    def of(cls, gates: Sequence[Gate], sample: Sample) -> Discriminant:
        """Fit in closed form."""
        counts = np.bincount(sample.cells[0].astype(np.int64), sample.weights, sample.child.states) + 0.5
        frequencies = counts / counts.sum()
        if not any(gate.grid for gate in gates):
            return cls(frequencies)
        sample = sample.at_most(_PILOT_ROWS)
        design, states, weights = design_of(gates, sample), sample.cells[0].astype(np.int64), sample.weights
        centre = design @ weights / weights.sum()
        design -= centre[:, None]
        means = np.array([np.bincount(states, row * weights, len(counts)) for row in design])
        means = means / (np.bincount(states, weights, len(counts)) + 0.5)
        design -= means[:, states]
        scatter = (design * weights) @ design.T + np.diag(4 * penalties_of(gates, 10))
        slopes = np.linalg.solve(scatter, means) * weights.sum()
        slopes[0] = (np.log(counts) - ((means / 2 + centre[:, None]) * slopes).sum(axis=0)) / FREE
        return cls(frequencies, slopes)

    def steepness(self, gates: Sequence[Gate]) -> Floats:
        """For each parent, about how many pieces its effect on the log odds needs."""
        return np.zeros(len(gates)) if self.slopes is None else spans_of(gates, self.slopes)

    def prior(self, gates: Sequence[Gate], basis: Splines | None) -> Floats:
        """The probability of each state (last axis) at each combination of the gates' anchors."""
        if self.slopes is None:
            return np.tile(self.frequencies, [*(gate.size for gate in gates), 1])
        tilted = softmax(at_anchors(gates, self.slopes), axis=-1)
        return np.asarray((1 - 5 * VAGUE) * tilted + 5 * VAGUE * self.frequencies)


Pilot: TypeAlias = Regression | Discriminant


def pilot_of(gates: Sequence[Gate], sample: Sample) -> Pilot:
    """The pilot for a sample. It does not depend on how finely a trend is cut, so candidates share it."""
    key, grid = ("pilot", *(gate.grid or gate for gate in gates)), sample.child.grid
    if grid:
        return sample.once(key, lambda: Regression.of(gates, sample.at_most(_PILOT_ROWS), grid))
    return sample.once(key, lambda: Discriminant.of(gates, sample))


def trends(sample: Sample, pieces: int = 8) -> list[Gate]:
    """Gates for a pilot that follows each continuous parent."""
    return [
        Hats(parent.grid, pieces) if parent.grid else Steps.of_states(parent.states)
        for parent in sample.parents
    ]


def steepness_of(sample: Sample) -> Floats:
    """For each parent, about how many pieces its effect needs."""
    gates = trends(sample)
    return pilot_of(gates, sample).steepness(gates)
