"""Answering the queries of one pattern that has a closed form, singly or many at once."""

from __future__ import annotations

import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from lazyjt.arrays import Floats, Ints
from lazyjt.errors import ResourceError
from lazyjt.execution.constants import AxisTable
from lazyjt.execution.program import Supplied
from lazyjt.gaussian.mixture import GaussianMixture, mixture_moments
from lazyjt.inference.posterior import Readers
from lazyjt.inference.row_blocks import Columns, RowBlocks
from lazyjt.inference.solver import Case, Findings
from lazyjt.marginals import DiscreteMarginal, PointMass
from lazyjt.propagation.propagator import Propagator
from lazyjt.propagation.settings import Settings
from lazyjt.translation.closed_form import ClosedForm
from lazyjt.translation.lowering import Lowered

_CERTAIN = np.array([1.0, 0.0])  # the result of propagating no tables
_CACHE_ENTRIES, _MOST_CASES = 2**17, 4096
_MOST_MULTIPLY_ADDS = 1e7  # beyond this, a plan for each row's own evidence is the safer bet


def _point_mass(_: None, flat: Floats) -> PointMass:
    return PointMass(float(flat[0]))


def _mixture(source: tuple[slice, slice, Floats], flat: Floats) -> GaussianMixture:
    return GaussianMixture(flat[source[0]], flat[source[1]], source[2])


class ClosedQuery:
    """The targets' marginals, where the same variables are observed each time.

    A flat result holds the observed values, each block's means, and then the propagation's own result.
    """

    def __init__(self, form: ClosedForm, lowered: Lowered, targets: list[int], settings: Settings) -> None:
        self._form, self._lowered, self._targets = form, lowered, targets
        self._observed, self._known = form.observed, form.known
        scopes = [
            *[(n,) for n in targets if lowered.sizes[n]],
            *[tuple(b.sizes) for b in form.blocks if b.hidden],
        ]
        outputs = list(dict.fromkeys(filter(None, scopes)))
        # The result's sign, which is 1, serves as the weight of a lone configuration.
        self._spans: dict[tuple[int, ...], slice] = {(): slice(-2, -1)}
        start = 0
        for scope in outputs:
            self._spans[scope] = slice(start, start := start + math.prod([lowered.sizes[n] for n in scope]))
        self._propagator = None
        if form.tables:
            present = {axis for table in form.tables for axis in table.axes}
            sizes = [size if axis in present else 1 for axis, size in enumerate(lowered.sizes)]
            self._propagator = Propagator(sizes, form.tables, outputs, settings, range(form.varying))

    @property
    def nbytes(self) -> int:
        """Roughly the memory that it takes."""
        tables = sum(table.values.nbytes for table in self._form.tables)
        return 4 * tables + sum(block.nbytes for block in self._form.blocks) + 300 * len(self._lowered.sizes)

    @cached_property
    def readers(self) -> Readers:
        """How to read the marginals from a flat result."""
        variables, blocks, start = self._lowered.variables, self._form.blocks, len(self._observed)
        offset = start + sum(block.count * len(block.hidden) for block in blocks)
        spans = {a: slice(s.start + offset, s.stop + offset) if a else s for a, s in self._spans.items()}
        found: dict[int, Any] = {
            n: (_point_mass, None, slice(i, i + 1)) for i, n in enumerate(self._observed)
        }
        whole = slice(None)
        for block in blocks:
            if step := len(block.hidden):
                weights, stop = spans[tuple(block.sizes)], start + block.count * step
                for first, number, stds in zip(range(start, stop), block.hidden, block.conditioning.stds.T):  # noqa: B905
                    found[number] = _mixture, (weights, slice(first, stop, step), stds), whole
                start = stop
        return {
            variables[n].name: found.get(n) or (DiscreteMarginal, variables[n], spans[n,])
            for n in self._targets
        }

    def answer(self, findings: Findings) -> Floats | None:
        """The flat result; None if the evidence is impossible or meets an invalid conditional."""
        numbers, propagator = self._lowered.numbers, self._propagator
        values = {numbers[name]: (value,) for name, value in findings.items() if type(value) is float}
        supplied, log_scale, means = self._form.evaluate(values, 1)
        if not math.isfinite(log_scale[0]):
            return None
        result = _CERTAIN
        if propagator:
            states = propagator.unobserved.copy()
            for name, finding in findings.items():
                if isinstance(finding, np.ndarray):
                    supplied[propagator.slot(numbers[name])] = AxisTable((numbers[name],), finding)
                elif isinstance(finding, int):
                    states[numbers[name]] = finding
            result = propagator.run(states, supplied)
        flat = np.concatenate([[values[n][0] for n in self._observed], *means, result], axis=None)
        flat[-1] = flat[-1] + log_scale[0] if findings else 0.0
        flat.setflags(write=False)
        return flat if flat[-1] > -math.inf else None

    @cached_property
    def _row_blocks(self) -> RowBlocks | None:
        if not (propagator := self._propagator):
            return None
        case = Case(propagator, propagator.unobserved, {}, None, {})
        blocks = RowBlocks(case, self._known, range(self._form.varying))
        if blocks.single.plan.multiply_adds > _MOST_MULTIPLY_ADDS:
            raise ResourceError("One plan for all rows would be too heavy.")
        blocks.prepare(propagator.settings.resources.workers)
        return blocks

    @property
    def cases_at_once(self) -> int:
        """As many cases for `answers` as keep its arrays in cache. ResourceError if rows are better alone."""
        step = self._row_blocks.rows if self._row_blocks else 16
        return max(min(_CACHE_ENTRIES // (self._form.entries + 1), _MOST_CASES) // step, 1) * step

    def answers(self, columns: Columns, cases: int) -> Floats:
        """For each case a column: discrete targets' probabilities, others' mean and std, the log weight.

        That weight is NaN for a case that needs a query of its own.
        """
        numbered = {self._lowered.numbers[name]: column for name, column in columns.items()}
        tables, log_scale, means = self._form.evaluate({n: numbered[n] for n in self._observed}, cases)
        result: Floats = _CERTAIN[:, None]
        if blocks := self._row_blocks:
            positions = {n: numbered[n] for n in self._known}
            result = np.hstack([part for _, part in blocks.results(positions, cases, partial(_take, tables))])
        moments: dict[int, Any] = {n: (numbered[n], 0.0) for n in self._observed}
        with np.errstate(all="ignore"):
            for block, centres in zip(self._form.blocks, means, strict=True):
                if block.hidden:
                    weights, stds = result[self._spans[tuple(block.sizes)], None], block.conditioning.stds
                    mean, variance = mixture_moments(weights, centres, stds[..., None])
                    moments.update(zip(block.hidden, zip(mean, np.sqrt(variance), strict=True), strict=True))
            log_weight = np.where(np.isfinite(log_scale), result[-1] + log_scale, np.nan)
        rows = [row for n in self._targets for row in moments.get(n) or result[self._spans[n,]]]
        numbers = np.empty((len(rows) + 1, cases))
        for i, row in enumerate([*rows, log_weight]):
            numbers[i] = row
        return numbers


def _take(tables: Supplied, rows: Ints) -> Supplied:
    return {
        number: AxisTable(
            t.axes, t.values[..., rows], -1, None if t.log_factor is None else np.take(t.log_factor, rows, -1)
        )
        for number, t in tables.items()
    }
