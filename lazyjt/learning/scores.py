"""A quick score of how well parents explain a column, for the search of a structure.

It is the best BIC among cheap stand-ins for the real conditionals: tables over bins, which see any kind of
dependence, and regressions, which see a narrow one. All are measured against the column on its own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from lazyjt.arrays import Floats, Ints
from lazyjt.compiled import helper, kernel
from lazyjt.learning.columns import Column

_MOST_COUNTS, _MOST_GROUPS, _MOST_FEATURES = 2**18, 16, 256


def _ranks(values: Floats) -> Floats:
    """Each value's level within (0, 1). Ties share one, and a missing value gets one half."""
    present = np.sort(values[~np.isnan(values)])
    levels = (present.searchsorted(values) + present.searchsorted(values, side="right")) / (
        2 * len(present) or 1
    )
    return np.where(np.isnan(values), 0.5, levels)


class _Views:
    """One column as bins at two resolutions, as regressors, and as targets of a regression."""

    def __init__(self, column: Column, values: Floats) -> None:
        self.present, self.states = ~np.isnan(values), column.states
        self.is_complete = bool(self.present.all())
        if column.grid is None:
            self.bins = [(np.nan_to_num(values).astype(np.int64), column.states)] * 2
            return
        ranks, count = _ranks(values), int(np.clip(len(values) ** (1 / 4), 4, 12))
        self.bins = [((ranks * size).astype(np.int64), size) for size in (3, count)]
        raw, normal = column.grid.standardised(values), ndtri(ranks)
        seen = raw[self.present] if self.present.any() else np.zeros(1)
        std = max(seen.std(), column.grid.resolution / column.grid.span)
        self.targets = np.array(
            [
                np.nan_to_num(raw - seen.mean()) / std,
                normal / max(normal[self.present].std(), 0.1) if self.present.any() else normal,
            ]
        )
        self.variances = self.targets.var(axis=1)
        self.regressors = np.array([*self.targets, normal**2 - 1])
        self.least_variance = (column.grid.resolution / column.grid.span / std) ** 2 / 12 + 1e-8
        # A normal distribution fits the raw values this much worse than their own histogram does.
        edges = column.grid.standardised(column.grid.coarse(2 * count))
        shares = np.histogram(seen, edges)[0] / len(seen) + 1e-12
        entropy = -shares @ np.log(shares / np.diff(edges))
        self.handicaps = np.array([max(math.log(std * math.sqrt(2 * math.pi * math.e)) - entropy, 0), 0])


class Scores:
    """Cached scores on the rows of `cells`, which may have missing values."""

    def __init__(self, columns: Sequence[Column], cells: Floats) -> None:
        self.rows: int = cells.shape[1]
        self._views = [_Views(column, values) for column, values in zip(columns, cells, strict=True)]
        self._cache: dict[tuple[int, frozenset[int], frozenset[int]], tuple[float, int]] = {}

    def gain(self, child: int, parents: frozenset[int], extra: int) -> float:
        """What one more parent adds. Both sides are scored on the rows that have the whole larger family."""
        needed = frozenset(n for n in (child, extra, *parents) if not self._views[n].is_complete)
        (larger, rows), (smaller, _) = (self._score(child, p, needed) for p in (parents | {extra}, parents))
        return (larger - smaller) * self.rows / max(rows, 1)

    def _score(self, child: int, parents: frozenset[int], needed: frozenset[int]) -> tuple[float, int]:
        key = (child, parents, needed)
        if key not in self._cache:
            masks = [self._views[n].present for n in needed]
            rows = np.flatnonzero(np.all(masks, axis=0)) if masks else slice(None)
            count = self.rows if isinstance(rows, slice) else len(rows)
            own, given = self._views[child], [self._views[n] for n in sorted(parents)]
            if not parents or count < 8:
                score = 0.0
            else:
                levels = 1 if all(view.states for view in (own, *given)) else 2
                score = max(_table_score(own, given, rows, level) for level in range(levels))
                score = score if own.states else max(score, _regression_score(own, given, rows))
            self._cache[key] = score, count
        return self._cache[key]


def _joint(bins: Sequence[tuple[Ints, int]], rows: Ints | slice) -> tuple[Ints, int]:
    positions, size = bins[0][0][rows], bins[0][1]
    for own, count in bins[1:]:
        positions, size = positions * count + own[rows], size * count
    return positions, size


@helper
def _evidence(counts: Ints, totals: Ints, share: float, strength: float) -> float:
    """The log probability of one row of counts, under a Dirichlet prior of ``share * totals``."""
    result, total = 0.0, 0
    for k in range(len(counts)):
        if counts[k]:
            result += math.lgamma(counts[k] + share * totals[k]) - math.lgamma(share * totals[k])
            total += counts[k]
    return result - math.lgamma(total + strength) + math.lgamma(strength) if total else 0.0


@kernel
def _log_bayes_factor(counts: Ints, totals: Ints, rows: int, strength: float) -> float:
    result = -_evidence(totals, totals, strength / rows, strength)
    for row in range(len(counts)):
        result += _evidence(counts[row], totals, strength / rows, strength)
    return result


def _table_score(child: _Views, parents: Sequence[_Views], rows: Ints | slice, level: int) -> float:
    """The log Bayes factor of a table over bins, whose rows are drawn around the child's own frequencies."""
    bins = [view.bins[level] for view in (*parents, child)]
    if math.prod(size for _, size in bins) > _MOST_COUNTS:
        return -1e12
    positions, size = _joint(bins, rows)
    counts = np.bincount(positions, minlength=size).reshape(-1, bins[-1][1])
    totals = counts.sum(axis=0)
    # Each parent also has to pay for being one of many that were tried.
    return _log_bayes_factor(counts, totals, len(positions), np.count_nonzero(totals) / 2) - 3 * len(parents)


@kernel
def _explain(gram: Floats, out: Floats) -> None:
    """What the first 1, 2, ... regressors leave of each target's squares, by elimination within `gram`."""
    for pivot in range(len(out)):
        for i in range(pivot + 1, len(gram)):
            ratio = gram[pivot, i] / gram[pivot, pivot]
            for j in range(i, len(gram)):
                gram[i, j] -= ratio * gram[pivot, j]
        for target in range(out.shape[1]):
            out[pivot, target] = max(gram[len(out) + target, len(out) + target], 0.0)


def _regression_score(child: _Views, parents: Sequence[_Views], rows: Ints | slice) -> float:
    """The best of an additive regression and of one for each configuration of the discrete parents."""
    targets, discrete = child.targets[:, rows], [view.bins[0] for view in parents if view.states]
    count = targets.shape[1]
    if sum(size for _, size in discrete) > _MOST_FEATURES:
        return -1e12
    regressors = [view.regressors[:, rows] for view in parents if not view.states]
    # The raw values come first: alone, they are a cheaper model than with the bends after them.
    design = np.vstack(
        [np.ones(count), *(own[0] for own in regressors), *(own[1:] for own in regressors), targets]
    )
    widths = sorted({1 + len(regressors), 1 + 3 * len(regressors)})
    steps = [codes[rows] == np.arange(1, size)[:, None] for codes, size in discrete]
    added = sum(map(len, steps))
    price = math.log(count) / 2

    def fitted(block: Floats, sizes: Sequence[int]) -> Floats:
        """The BIC for each number of regressors and each target."""
        gram, n = block @ block.T, block.shape[1]
        width = len(gram) - len(targets)
        gram.flat[: width * len(gram) : len(gram) + 1] += 1e-8 * n + 1e-8
        _explain(gram, left := np.empty((width, len(targets))))
        k = np.array(sizes)[:, None]
        squares = left[k[:, 0] - 1]
        variances = np.where(n > 2 * k + 2, squares / max(n, 1) + child.least_variance, 1.0)
        return np.asarray(-n / 2 * np.log(variances) - price * (k + 1))

    spread = child.variances if isinstance(rows, slice) else targets.var(axis=1)
    alone = -count / 2 * np.log(spread + child.least_variance) - 2 * price
    best = fitted(np.vstack([*steps, design]) if steps else design, [added + width for width in widths])
    if discrete and math.prod(size for _, size in discrete) <= _MOST_GROUPS:
        groups, size = _joint(discrete, rows)
        best = np.maximum(
            best, sum(fitted(design.compress(groups == g, axis=1), widths) for g in range(size))
        )
    return float((best - alone - count * child.handicaps).max()) - 2 * len(parents)
