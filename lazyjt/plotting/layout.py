"""Drawing an acyclic graph from left to right, in layers, after Sugiyama."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression

from lazyjt.arrays import Floats
from lazyjt.plotting.canvas import require_room

_SWEEPS, _MARGIN, _SPACING = 12, 0.15, 0.1
_LANE = 0.05  # the height of an edge that passes through a layer


class Drawing(NamedTuple):
    """Positions in inches, from the top left corner. The nodes are followed by the bends of long edges."""

    left: Floats  # of the node's layer
    right: Floats
    y: Floats
    routes: list[list[int]]  # by edge: its source, its bends and its target
    width: float
    height: float


def _layers(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """Each node goes after its parents, and as far right as it can where that shortens the edges."""
    graph = nx.DiGraph()
    graph.add_nodes_from(range(count))
    graph.add_edges_from(edges)
    layer, order = [0] * count, list(nx.topological_sort(graph))
    for node in order:
        layer[node] = 1 + max((layer[parent] for parent in graph.pred[node]), default=-1)
    for node in reversed(order):
        if graph.out_degree(node) > graph.in_degree(node):
            layer[node] = min(layer[child] for child in graph.succ[node]) - 1
    return layer


def _settle(nodes: list[int], around: list[list[int]], heights: Floats, y: Floats, reorder: bool) -> None:
    """Put a layer's nodes as near to the middle of their neighbours as they fit without overlapping."""
    wanted = {
        node: sum(y[n] for n in around[node]) / len(around[node]) if around[node] else y[node]
        for node in nodes
    }
    if reorder:
        nodes.sort(key=wanted.__getitem__)
    stacked = heights[nodes].cumsum() - heights[nodes] / 2
    y[nodes] = stacked + isotonic_regression([wanted[node] for node in nodes] - stacked).x


def layered(sizes: Floats, edges: Sequence[tuple[int, int]], gap: float, advice: str) -> Drawing:
    """Place boxes, given as rows of width and height, with `gap` between the layers."""
    layer, routes = _layers(len(sizes), edges), []
    widths = np.zeros(max(layer) + 1)
    np.maximum.at(widths, layer, sizes[:, 0])
    right = _MARGIN + (widths + gap).cumsum() - gap
    # Long edges make the sweeps slow, so a picture that cannot fit even its mean layer is refused first.
    bends = sum(layer[target] - layer[source] - 1 for source, target in edges)
    require_room(right[-1], (_LANE * bends + (sizes[:, 1] + _SPACING).sum()) / len(widths), advice)
    for source, target in edges:
        passed = range(layer[source] + 1, layer[target])
        routes.append([source, *range(len(layer), len(layer) + len(passed)), target])
        layer.extend(passed)
    heights = np.concatenate((sizes[:, 1] + _SPACING, np.full(len(layer) - len(sizes), _LANE)))
    before: list[list[int]] = [[] for _ in layer]
    after: list[list[int]] = [[] for _ in layer]
    for source, target in (pair for route in routes for pair in pairwise(route)):
        before[target].append(source)
        after[source].append(target)
    columns: list[list[int]] = [[] for _ in widths]
    for node, number in enumerate(layer):
        columns[number].append(node)
    y, both = np.zeros(len(layer)), [a + b for a, b in zip(before, after, strict=True)]
    sweeps = [(columns, before, True), (columns[::-1], after, True)] * _SWEEPS
    for order, around, reorder in [*sweeps, (columns, before, True), *[(columns, both, False)] * _SWEEPS]:
        for nodes in filter(None, order):
            _settle(nodes, around, heights, y, reorder)
    y += _MARGIN - (y - heights / 2).min()
    height = float((y + heights / 2).max()) + _MARGIN
    return Drawing((right - widths)[layer], right[layer], y, routes, float(right[-1]) + _MARGIN, height)
