"""Answering a data frame of cases, a chunk at a time, on all threads."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tqdm import tqdm

from lazyjt.arrays import Floats, Ints
from lazyjt.errors import EvidenceError, ImpossibleEvidenceError, ModelError, ResourceError
from lazyjt.execution.resources import Resources
from lazyjt.inference.batch_results import Batch
from lazyjt.inference.exact import ExactSolver
from lazyjt.inference.row_blocks import Columns, TabulatedBlocks
from lazyjt.inference.solver import Findings, Names, Solver, read_names
from lazyjt.marginals import DiscreteMarginal
from lazyjt.models.evidence import read_evidence
from lazyjt.potentials.variables import DiscreteVariable, Variable

if TYPE_CHECKING:
    from lazyjt.inference.closed import ClosedQuery

# Whether to show a bar (None: on a terminal), or a function to call with the number of rows just finished.
Progress: TypeAlias = bool | Callable[[int], object] | None

_CELLS_IN_A_CHUNK = 2**20
_CHUNK_NANOSECONDS = 2e8
# Rough costs: a multiply-add across a block's rows, one in a plan for a single case, and that plan's making.
_BLOCK_NANOSECONDS, _SINGLE_NANOSECONDS, _PLANNING_NANOSECONDS_PER_VARIABLE = 0.15, 0.4, 2000
_FEW_ROWS = 8


def _cut(rows: Ints, length: int) -> list[Ints]:
    return [rows[start : start + length] for start in range(0, len(rows), length)]


def _encode(variable: Variable, column: pd.Series) -> NDArray[Any] | None:
    """A column as `TabulatedBlocks` takes it, or None if it holds more than plain states and numbers."""
    if isinstance(variable, DiscreteVariable):
        try:
            codes, values = column.factorize()
            positions = np.array([*(variable.positions[value] for value in values.tolist()), -1], np.int32)
            return np.asarray(positions[codes])
        except (KeyError, TypeError):
            return None
    if pd.api.types.infer_dtype(column) not in ("floating", "integer", "mixed-integer-float", "empty"):
        return None
    points: Floats = column.to_numpy(np.float64, na_value=np.nan)
    return None if np.isinf(points).any() else points


def _findings(solver: Solver, frame: pd.DataFrame, row: int, cells: Any = None) -> Findings:
    cells = frame.iloc[[row]].astype(object).iloc[0] if cells is None else cells
    try:
        return read_evidence(solver.variables, dict(zip(frame.columns, cells, strict=True)))
    except EvidenceError as error:
        raise type(error)(f"Row {frame.index[row]}: {error}") from None


def _marginal(solver: Solver, frame: pd.DataFrame, name: Hashable, row: int) -> Any:
    return solver.query(_findings(solver, frame, row), (name,))[name]


class _Job:
    """Fills `numbers`: the probabilities of discrete targets, the mean and std of others, the log weight."""

    def __init__(
        self, solver: Solver, frame: pd.DataFrame, targets: Names | None, resources: Resources
    ) -> None:
        self.solver, self.frame, self.targets = solver, frame, targets
        self.spans: dict[Hashable, tuple[Variable, slice]] = {}
        width = 0
        for name in solver.variables if targets is None else targets:
            variable = solver.variables[name]
            self.spans[name] = variable, slice(width, width := width + getattr(variable, "size", 2))
        resources.require(
            0 if resources.memory_limit else 8 * (width + 1) * len(frame),
            "The batch's result",
            "Ask for fewer `targets`.",
        )
        self.numbers = np.empty((width + 1, len(frame)))
        self.blocks: TabulatedBlocks | None = None
        self.nanoseconds = 1e7  # for each row
        if isinstance(solver, ExactSolver) and solver.cancellation is None and len(frame) > _FEW_ROWS:
            self._choose_blocks(solver, resources)

    def _choose_blocks(self, solver: ExactSolver, resources: Resources) -> None:
        """Use one plan for all rows, unless a plan for each row's own evidence would be quicker."""
        self.readers = solver.readers(self.targets)
        faint = any(mesh.can_underflow for mesh in solver.tabulation.meshes.values())
        if faint or solver.propagator.compiler.whole.tree is None:
            return
        blocks = TabulatedBlocks(solver.tabulation, solver.case({}, self.targets), list(self.frame.columns))
        together = _BLOCK_NANOSECONDS * blocks.single.plan.multiply_adds
        self.nanoseconds = _PLANNING_NANOSECONDS_PER_VARIABLE * (len(solver.variables) + 20)
        if together > self.nanoseconds:
            case = solver.case(_findings(solver, self.frame, len(self.frame) // 2), self.targets)
            draft = solver.propagator.draft(case.states, case.supplied, case.wanted)
            self.nanoseconds += _SINGLE_NANOSECONDS * draft.plan.multiply_adds
        if together < self.nanoseconds and resources.allows(blocks.single.layout.peak_bytes):
            blocks.prepare(resources.workers)
            self.blocks, self.nanoseconds = blocks, together + 100

    def tasks(self, workers: int) -> Iterator[Callable[[], int]]:
        """Functions that each answer a chunk of rows, and return its length."""
        count = len(self.frame)
        share = -(-count // workers) if count * self.nanoseconds > 1e6 else count
        most = min(
            share, _CELLS_IN_A_CHUNK / (self.frame.shape[1] + 8), _CHUNK_NANOSECONDS / self.nanoseconds
        )
        length = max(1, int(most))
        if blocks := self.blocks:
            length += -length % blocks.rows
            yield from (partial(self._fill, blocks, slice(i, i + length)) for i in range(0, count, length))
            return
        left = [np.empty(0, np.int64)]
        for closed, columns, rows in self._groups():
            try:
                step = closed.cases_at_once if closed else 0
            except ResourceError:
                step = 0
            if closed and step:
                yield from (partial(self._fill_closed, closed, columns, part) for part in _cut(rows, step))
            else:
                left.append(rows)
        yield from (partial(self._fill_rows, part) for part in _cut(np.concatenate(left), length))

    def _encoded(self, frame: pd.DataFrame) -> dict[Hashable, NDArray[Any]] | None:
        columns = {name: _encode(self.solver.variables[name], column) for name, column in frame.items()}
        plain = {name: column for name, column in columns.items() if column is not None}
        return plain if len(plain) == len(columns) else None

    def _groups(self) -> Iterator[tuple[ClosedQuery | None, Columns, Ints]]:
        """Groups of rows: the closed form that serves them, the columns that they observe, their numbers."""
        solver: Any = self.solver
        every = np.arange(len(self.frame))
        columns = self._encoded(self.frame) if hasattr(solver, "closed") and len(every) else None
        if columns is None:
            yield None, {}, every
            return
        missing = {n: np.isnan(c) if c.dtype.kind == "f" else c < 0 for n, c in columns.items()}
        # A discrete variable without continuous ancestors can be observed or not within one plan.
        deciding = [gaps for n, gaps in missing.items() if gaps.any() and n in solver.hybrid]
        for rows in pd.Series(every).groupby(deciding).indices.values() if deciding else [every]:
            seen = {n: c for n, c in columns.items() if not (n in solver.hybrid and missing[n][rows[0]])}
            yield solver.closed(tuple(seen), self.targets), seen, rows

    def _fill_closed(self, closed: ClosedQuery, columns: Columns, rows: Ints) -> int:
        place = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows
        try:
            numbers = closed.answers({name: column[place] for name, column in columns.items()}, len(rows))
        except ModelError:
            return self._fill_rows(rows)
        self.numbers[:, place] = numbers
        self._fill_rows(rows[np.isnan(numbers[-1])])
        return len(rows)

    def _fill_rows(self, rows: Ints) -> int:
        if len(rows):
            chunk = self.frame.iloc[rows]
            for i, (row, cells) in enumerate(zip(rows, chunk.astype(object).to_numpy(), strict=True)):
                self._fill_row(_findings(self.solver, chunk, i, cells), self.numbers[:, row])
        return len(rows)

    def _fill(self, blocks: TabulatedBlocks, rows: slice) -> int:
        chunk = self.frame.iloc[rows]
        if (columns := self._encoded(chunk)) is None:
            return self._fill_rows(rows.start + np.arange(len(chunk)))
        self._fill_in_blocks(blocks, columns, self.numbers[:, rows])
        return len(chunk)

    def _fill_in_blocks(
        self, blocks: TabulatedBlocks, columns: dict[Hashable, NDArray[Any]], numbers: Floats
    ) -> None:
        continuous = [name for name, (v, _) in self.spans.items() if not isinstance(v, DiscreteVariable)]
        for rows, result in blocks.run(columns, numbers.shape[1]):
            numbers[-1, rows] = result[-1]
            if not continuous:
                numbers[:-1, rows] = result[: len(numbers) - 1]
                continue
            for name, (variable, span) in self.spans.items():
                _, reading, place = self.readers[name]
                is_discrete = isinstance(variable, DiscreteVariable)
                numbers[span, rows] = (
                    result[place] if is_discrete else reading.mean_and_variance(result[place])
                )
        for name in continuous:
            mean, spread = numbers[self.spans[name][1]]
            np.sqrt(spread, out=spread)
            if name in columns:
                observed = ~np.isnan(columns[name])
                mean[observed], spread[observed] = columns[name][observed], 0

    def _fill_row(self, findings: Findings, numbers: Floats) -> None:
        try:
            posterior = self.solver.query(findings, self.targets)
        except ImpossibleEvidenceError:
            numbers[-1] = -np.inf
            return
        for name, (_, span) in self.spans.items():
            m = posterior[name]
            numbers[span] = m.probabilities if isinstance(m, DiscreteMarginal) else (m.mean(), m.std())
        numbers[-1] = posterior.log_partition


def query_batch(
    solver: Solver, frame: pd.DataFrame, targets: Names | None, resources: Resources, progress: Progress
) -> Batch:
    """See `LazyPropagation.query_batch`."""
    if not isinstance(frame, pd.DataFrame):
        raise EvidenceError(
            f"A batch must be a pandas DataFrame with one case in each row; got a {type(frame).__name__}."
        )
    read_names(solver.variables, frame.columns, distinct=True)
    job, count = _Job(solver, frame, targets, resources), len(frame)
    log_normaliser = solver.log_normaliser()
    hidden = None if progress is None else progress is not True
    bar = tqdm(total=count, unit="row", delay=2, disable=hidden)
    with ThreadPoolExecutor(resources.workers) as pool, bar:
        for done in pool.map(call, job.tasks(resources.workers)):
            (progress if callable(progress) else bar.update)(done)
    job.numbers[-1] -= log_normaliser
    if len(impossible := np.flatnonzero(job.numbers[-1] == -np.inf)):
        job.numbers[:-1, impossible] = np.nan
        warnings.warn(
            f"The evidence is impossible in {len(impossible):,} of {count:,} rows, first in row "
            f"{frame.index[impossible[0]]}; they have NaN marginals and a log_evidence of -inf.",
            RuntimeWarning,
            stacklevel=3,
        )
    job.numbers.flags.writeable = False
    # Only continuous marginals are ever read again, and later changes to the frame must not reach them.
    has_continuous = any(not isinstance(variable, DiscreteVariable) for variable, _ in job.spans.values())
    return Batch(
        frame.index,
        job.spans,
        job.numbers,
        partial(_marginal, solver, frame.copy() if has_continuous else None),
    )
