"""Searching for the edges of a network whose junction tree is small."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lazyjt.arrays import Bools, Floats
from lazyjt.learning.cliques import is_small
from lazyjt.learning.columns import Column
from lazyjt.learning.graphs import Parents, ancestral_order
from lazyjt.learning.scores import Scores

_SEARCH_ROWS = 20_000
_MOST_PARENTS = 4


def _parents(edges: Bools) -> Parents:
    return [tuple(np.flatnonzero(column).tolist()) for column in edges.T]


def _descendants(edges: Bools) -> Bools:
    """Whether a path leads from one column to another."""
    reach = edges.copy()
    for column in reversed(ancestral_order(_parents(edges))):
        reach[column] |= reach[edges[column]].any(axis=0)
    return reach


def _toggling_gains(scores: Scores, edges: Bools, child: int) -> Floats:
    """What the child gains if each other column becomes its parent, or ceases to be."""
    parents = frozenset(np.flatnonzero(edges[:, child]).tolist())
    gains = np.full(len(edges), -np.inf)
    for other in range(len(edges)):
        if other in parents:
            gains[other] = -scores.gain(child, parents - {other}, other)
        elif other != child and len(parents) < _MOST_PARENTS:
            gains[other] = scores.gain(child, parents, other)
    return gains


def _moves(edges: Bools, gains: Floats) -> Floats:
    """The gain of toggling each edge, then of turning it round; -inf where that would close a cycle."""
    reach = _descendants(edges)
    has_detour = (edges.astype(np.float32) @ reach) > 0
    return np.array(
        [np.where(reach.T, -np.inf, gains), np.where(edges & ~has_detour, gains + gains.T, -np.inf)]
    )


@dataclass(frozen=True, eq=False)
class _State:
    """A graph, the gains of toggling each edge, and the score that the moves to it have added up to."""

    edges: Bools
    gains: Floats
    score: float


class _Search:
    """Hill climbing that passes over any move which makes a clique too large."""

    def __init__(self, columns: Sequence[Column], scores: Scores, tick: Callable[[], object]) -> None:
        self.columns, self.scores, self.tick = columns, scores, tick

    def moved(self, state: _State, turn: int, parent: int, child: int) -> _State | None:
        """The state after toggling or turning an edge, if its tree is small."""
        edges, gains = state.edges.copy(), state.gains.copy()
        edges[parent, child], edges[child, parent] = not edges[parent, child], turn
        if (turn or edges[parent, child]) and not is_small(self.columns, _parents(edges), self.scores.rows):
            return None
        gain = gains[parent, child] + (gains[child, parent] if turn else 0)
        for column in (child, parent) if turn else (child,):
            gains[:, column] = _toggling_gains(self.scores, edges, column)
        self.tick()
        return _State(edges, gains, state.score + gain)

    def climb(self, state: _State, barred: Bools) -> tuple[_State, Bools]:
        """Make the best move that is not barred, until none helps. Also returns the moves that it refused."""
        # With missing cells, gains are measured on different rows, and could lead round in a circle.
        visited, refused, moves = {state.edges.tobytes()}, barred.copy(), _moves(state.edges, state.gains)
        while True:
            moves[refused] = -np.inf
            turn, parent, child = map(int, np.unravel_index(moves.argmax(), moves.shape))
            if moves[turn, parent, child] <= 1e-6:
                return state, refused
            after = self.moved(state, turn, parent, child)
            if after is None or after.edges.tobytes() in visited:
                refused[turn, parent, child] = True
                continue
            visited.add(after.edges.tobytes())
            state, moves = after, _moves(after.edges, after.gains)

    def shaken(self, state: _State, refused: Bools) -> _State:
        """Turn each edge in turn, at a loss, and keep the result if climbing from there ends higher."""
        for parent, child in np.argwhere(state.edges).tolist():
            is_legal = _moves(state.edges, state.gains)[1, parent, child] > -np.inf
            if is_legal and (turned := self.moved(state, 1, parent, child)):
                barred = refused.copy()
                barred[1, child, parent] = True
                end, _ = self.climb(turned, barred)
                state = end if end.score > state.score + 1 else state
        return state


def learn_edges(
    columns: Sequence[Column],
    cells: Floats,
    hub: int | None = None,
    tick: Callable[[], object] = lambda: None,
) -> Parents:
    """Add, remove and turn edges while that helps and the tree stays small.

    The search starts with an edge from `hub`, if there is one, to each column that depends on it.
    """
    scores, count = Scores(columns, cells[:, :_SEARCH_ROWS]), len(columns)
    edges, free = np.zeros((count, count), np.bool_), np.zeros((2, count, count), np.bool_)
    if hub is not None:
        edges[hub] = [child != hub and scores.gain(child, frozenset(), hub) > 0 for child in range(count)]
    gains = np.column_stack([_toggling_gains(scores, edges, child) for child in range(count)])
    search = _Search(columns, scores, tick)
    state = search.shaken(*search.climb(_State(edges, gains, 0.0), free))
    return _parents(search.climb(state, free)[0].edges)
