"""The part of a network that a query needs, under its evidence, rewritten and ready for meshes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import count

import numpy as np

from lazyjt.arrays import Floats
from lazyjt.errors import AccuracyError
from lazyjt.models.evidence import Finding, Interval
from lazyjt.translation import landmarks
from lazyjt.translation.expressions import Affine, Expression, Var, as_affine, combine
from lazyjt.translation.laws import Located, Within
from lazyjt.translation.lowering import Lowered
from lazyjt.translation.mesh import EPSILON, NOTHING, Mesh, observed_mesh
from lazyjt.translation.nodes import Basis, Chances, Density, Formula, Node, Part, Weights
from lazyjt.translation.rewriting import inline, replaced, rewrite
from lazyjt.translation.rows import check_elementwise
from lazyjt.translation.sketch import Sketch, draw, restrict
from lazyjt.translation.solved_blocks import split_blocks

# A deterministic variable's density is read off a window of about this relative width.
_WINDOW = 1e-7


def _is_plain(node: Node) -> bool:
    """Whether a node has two continuous parents, and densities that vary smoothly with them."""
    return len(node.inputs) == 2 and all(
        isinstance(row, Density)
        and isinstance(row.make, Located)
        and not row.make.corners
        and landmarks.is_smooth(row)
        for row in node.distinct
    )


class Blueprint:
    """Everything about a query that does not depend on the meshes.

    Attributes
    ----------
    parts
        Nodes and factors, parents first. Observed parents are filled in and appear in none of them.
    blocks, homes
        What is solved in closed form instead, and by variable the block that holds its marginal.
    targets
        Those of the query's targets whose marginals the propagation has to give.
    states, values, intervals, likelihoods
        The evidence, by kind.
    originals
        The nodes before they were rewritten.
    joint
        Variables whose joint density is to be resolved too. Given as empty, it asks that all dependence
        between the targets be kept, which marginals do not need.
    """

    def __init__(
        self,
        lowered: Lowered,
        findings: Mapping[int, Finding],
        targets: Iterable[int],
        *,
        contrary: bool = False,
        joint: tuple[int, ...] | None = None,
    ) -> None:
        self.lowered, self.targets, self.contrary = lowered, frozenset(targets), contrary
        self.states = {n: found for n, found in findings.items() if isinstance(found, int)}
        self.values = {n: found for n, found in findings.items() if isinstance(found, float)}
        self.intervals = {n: found for n, found in findings.items() if isinstance(found, Interval)}
        self.likelihoods = {n: found for n, found in findings.items() if isinstance(found, np.ndarray)}
        self.sketches: dict[int, Sketch] = {}
        self.originals: dict[Hashable, Node] = {}
        self.windows: dict[int, float] = {}
        self.has_choices, self.joint, self._only_marginals = False, joint or (), joint is None
        self._constants: dict[int, Expression] = {n: Affine(value) for n, value in self.values.items()}
        relevant = lowered.ancestors([*findings, *self.targets])
        parts = [self._conditioned(part) for number in relevant for part in lowered.parts[number]]
        barren = {lowered.variables[n].name for n in set(relevant) - set(lowered.ancestors(findings))}
        self.blocks, parts, self.homes = split_blocks(
            parts, self.values, self.intervals, barren, None if joint == () else self.targets, self.joint
        )
        self.targets -= frozenset(self.homes if joint is None else ())
        with np.errstate(all="ignore"):
            self.parts = self._needed(self._rewritten(parts), {*findings, *self.targets})
            self.nodes = {part.number: part for part in self.parts if isinstance(part, Node)}
            self._pass_marks()

    @property
    def nbytes(self) -> int:
        """Roughly the memory that it takes."""
        closed = sum(solved.block.nbytes for solved in self.blocks)
        return closed + 10_000 * len(self.sketches) + 500 * len(self.parts)

    @cached_property
    def axes(self) -> int:
        """The number of variables, with the helpers."""
        return max(len(self.lowered.sizes), max(self.nodes, default=0) + 1)

    @cached_property
    def bridges(self) -> set[int]:
        """Formulas of two parents that lie on no loop of continuous variables, unless a joint is wanted."""
        links = {
            n: {*node.inputs, n} for n, node in self.nodes.items() if node.inputs and self._only_marginals
        }
        uses: dict[int, set[int]] = defaultdict(set)
        for number, members in links.items():
            for member in members:
                uses[member].add(number)
        leaves = [member for member, users in uses.items() if len(users) == 1]
        while leaves:
            if uses[leaf := leaves.pop()]:
                members = links[number := uses[leaf].pop()]
                members.remove(leaf)
                if len(members) == 1:
                    uses[last := members.pop()].remove(number)
                    leaves += [last] * (len(uses[last]) == 1)
        rows = {
            n: self.nodes[n].distinct
            for n, members in links.items()
            if not members and len(self.nodes[n].inputs) == 2
        }
        return {n for n in rows if all(isinstance(row, Formula) and len(row.inputs) == 2 for row in rows[n])}

    def _conditioned(self, part: Part) -> Part:
        """The part with its observed parents filled in."""
        index = tuple(self.states.get(axis, slice(None)) for axis in part.axes)
        axes = tuple(axis for axis in part.axes if axis not in self.states)
        if isinstance(part, Weights):
            head = -1 if part.head in self.states else part.head
            return part if axes == part.axes else Weights(axes, np.array(part.values[index]), head)
        if isinstance(part, Basis):
            choice = np.asarray(part.choice[index])
            if part.inputs[0] in self.values:
                return Weights(axes, np.array(part.family.values(self.values[part.inputs[0]])[choice, 0]))
            return replace(part, axes=axes, choice=choice)
        if axes != part.axes:
            chosen = np.asarray(np.arange(len(part.rows)).reshape(part.shape)[index])
            part = replace(part, axes=axes, shape=chosen.shape, rows=tuple(part.rows[i] for i in chosen.flat))
        return replaced(part, self._constants)

    def _rewritten(self, parts: list[Part]) -> list[Part]:
        numbers = count(len(self.lowered.sizes))
        formulas: dict[int, Expression] = {}
        constraints = self._constraints(parts)
        sharing = Counter(p.inputs for p in parts if isinstance(p, Node) and p.number in self.values)
        pilots: dict[int, Floats] = {}
        result: list[Part] = []
        used = self.targets.union(*[part.inputs for part in parts])
        for part in parts:
            if not isinstance(part, Node):
                result.append(part)
                if isinstance(part, Basis):
                    self.sketches[part.inputs[0]].mark(part.family.edges)
                continue
            self.originals[part.name] = part
            for row in part.distinct:
                check_elementwise(row, pilots)
            node = inline(part, formulas)
            for (pair, solved), source in constraints.items():
                if source != node.number and pair.issubset(node.inputs):
                    node = replaced(node, {max(pair): solved})
            observed = node.number in self.values
            self.has_choices |= any(row.inputs and not isinstance(row, Formula) for row in node.distinct)
            # Many observations of one pair have a compact joint posterior, and need no helper each.
            direct = observed and sharing[node.inputs] > 2 and _is_plain(node) and not self.contrary
            if node.number not in used and self._is_censored(node):
                node, direct = self._censored(node), True
            for made in (
                [node]
                if direct
                else rewrite(node, pilots, numbers, observed=observed, contrary=self.contrary)
            ):
                self._sketch(made, pilots)
                result.append(made)
            if len(made.distinct) == 1 and isinstance(made.rows[0], Formula) and not observed:
                formulas[made.number] = made.rows[0].arguments[0]
        return result

    def _is_censored(self, node: Node) -> bool:
        """Whether an interval is observed on a density that would otherwise need a table of three meshes."""
        smooth = all(isinstance(row, Density) and landmarks.is_smooth(row) for row in node.distinct)
        return node.number in self.intervals and len(node.inputs) == 2 and smooth and not self.contrary

    def _censored(self, node: Node) -> Node:
        """The node as the observed event that it lies in its interval."""
        interval = self.intervals.pop(node.number)
        self.likelihoods[node.number] = np.array([0.0, 1.0])
        rows = [
            Chances(row.arguments, Within(row.make, interval))
            for row in node.rows
            if isinstance(row, Density)
        ]
        return replace(node, rows=tuple(rows), states=2)

    def _constraints(self, parts: list[Part]) -> dict[tuple[frozenset[int], Expression], int]:
        """Observed sums of two variables: the pair and the second in terms of the first, then the sum."""
        found: dict[tuple[frozenset[int], Expression], int] = {}
        taken: set[int] = set()
        for part in parts:
            if isinstance(part, Node) and part.number in self.values and len(part.distinct) == 1:
                total = as_affine(part.rows[0].arguments[0])
                linear = len(total.terms) == 2 and all(isinstance(term, Var) for term, _ in total.terms)
                if linear and isinstance(part.rows[0], Formula) and not taken & total.variables:
                    (first, a), (_, b) = total.terms
                    solved = combine((self.values[part.number] - total.constant) / b, [(first, -a / b)])
                    found[total.variables, solved] = part.number
                    taken |= total.variables
        return found

    def _sketch(self, node: Node, pilots: dict[int, Floats]) -> None:
        for row in node.distinct:
            if isinstance(row, Formula) and len(row.inputs) > 2:
                raise AccuracyError(
                    f"{node.name!r} is a function of {len(row.inputs)} unobserved continuous variables that "
                    "cannot be taken two at a time. Build it from deterministic variables of two parents "
                    "each, or write it with NumPy's element-wise functions so that each parent stands once."
                )
            if row.inputs:
                landmarks.mark_parents(row, self.sketches)
        if node.states:
            return
        if node.number in self.values and not node.has_formula:
            return
        sketch = self.sketches[node.number] = draw(node, pilots)
        landmarks.mark_child(node, self.sketches, sketch)
        if interval := self.intervals.get(node.number):
            restrict(sketch, interval.low, interval.high)
        pilots[node.number] = sketch.pilot
        if node.number in self.values:
            value = self.values[node.number]
            distances = np.abs(sketch.marks - value)
            local = distances[distances > 1e-12 * abs(value)].min(initial=sketch.spread)
            # Far from 0, a window must be wide enough to outweigh rounding, yet narrow enough to be flat.
            balanced = min(_WINDOW * abs(value), 0.5 * float(np.cbrt(EPSILON * abs(value) * local**2)))
            self.windows[node.number] = max(_WINDOW * local, balanced)

    def _needed(self, parts: list[Part], asked: set[int]) -> list[Part]:
        """Without the deterministic variables that inlining has left barren."""
        kept = []
        for part in reversed(parts):
            if not isinstance(part, Node) or part.number in asked or not isinstance(part.rows[0], Formula):
                asked.update(part.inputs)
                kept.append(part)
        return kept[::-1]

    def _pass_marks(self) -> None:
        """Carry the places where likelihoods jump up to the parents, and from there down again."""
        jumps = {n: np.array([found.low, found.high]) for n, found in self.intervals.items()}
        forwards = False
        for node in reversed(self.nodes.values()):
            levels, pins = jumps.get(node.number, NOTHING), []
            if node.number in self.windows:
                value, reach = self.values[node.number], self.windows[node.number]
                pins = [(value - reach, value + reach)]
            elif node.number in self.sketches:
                pins = self.sketches[node.number].pins
                self.sketches[node.number].goals += self._thresholds(node.number)
            for row in node.distinct:
                found: dict[int, Floats] = {}
                if isinstance(row, Formula) and (len(levels) or pins):
                    found = landmarks.pass_backwards(row, self.sketches, levels[np.isfinite(levels)], pins)
                elif len(row.inputs) == 1 and isinstance(row, Density) and node.number in self.values:
                    sketch = self.sketches[row.inputs[0]]
                    found = {row.inputs[0]: landmarks.mark_likelihood(row, sketch, self.values[node.number])}
                elif len(row.inputs) == 1 and node.states and not landmarks.is_smooth(row):
                    found = {row.inputs[0]: self.sketches[row.inputs[0]].marks}
                if len(row.inputs) == 1 and node.number in self.sketches and self.sketches[node.number].peaks:
                    landmarks.pass_peaks(row, self.sketches[row.inputs[0]], self.sketches[node.number].peaks)
                for number, marks in found.items():
                    jumps[number] = np.union1d(jumps.get(number, NOTHING), marks)
                    forwards = True
        for node in self.nodes.values() if forwards else ():
            if node.number in self.sketches and node.number not in self.values:
                landmarks.pass_forwards(node, self.sketches)

    def _thresholds(self, number: int) -> list[float]:
        """The marks that are near enough for a rare event to begin there."""
        sketch = self.sketches[number]
        return [mark for mark in sketch.marks.tolist() if abs(mark - sketch.centre) < 10 * sketch.spread]

    def first_meshes(self, order: int) -> dict[int, Mesh]:
        """A mesh for each continuous node."""
        meshes = {}
        for number, node in self.nodes.items():
            if number in self.values:
                spread = self.sketches[number].spread if number in self.sketches else 1.0
                meshes[number] = observed_mesh(self.values[number], self.windows.get(number, 0.0), spread)
            elif not node.states:
                meshes[number] = self.sketches[number].first_mesh(order)
        return meshes
