"""Where a network may use `LinearGaussian`: the choice is each node's, but its cost is its neighbours' too.

A region is a set of nodes that continuous parents link. One that is all Gaussian has a closed form, and one
without Gaussians is exact as it stands. A mix is translated for each query, on meshes with every knot.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lazyjt.learning.columns import Column
from lazyjt.learning.graphs import Parents
from lazyjt.learning.selection import Finalists
from lazyjt.learning.validation import Trial

_WORTH_TRANSLATION = 0.05  # nats for each row
_LARGEST_MIX = 3  # continuous variables in a region


def winners(columns: Sequence[Column], parents: Parents, nodes: Sequence[Finalists]) -> list[Trial]:
    """Each node's trial: the better of its finalists, as far as its region stays quick to query."""
    links = [(child, member) for child, own in enumerate(parents) for member in own if columns[member].grid]
    graph = coo_array((np.ones(len(links)), np.reshape(links, (-1, 2)).T.astype(np.int64)), (len(nodes),) * 2)
    count, labels = connected_components(graph, directed=False)
    chosen: dict[int, Trial] = {}
    for label in range(count):
        members = np.flatnonzero(labels == label).tolist()
        continuous = sum(not columns[member].states for member in members)
        chosen.update(zip(members, _chosen([nodes[member] for member in members], continuous), strict=True))
    return [chosen[member] for member in range(len(nodes))]


def _chosen(nodes: Sequence[Finalists], continuous: int) -> list[Trial]:
    explicit = [node.explicit or node.best for node in nodes]
    gaussian = [node.gaussian or node.best for node in nodes]
    mixed = [node.best for node in nodes]
    lead = sum(first.lead(second) for first, second in zip(gaussian, explicit, strict=True))
    plain = gaussian if continuous == len(nodes) and lead > 0 else explicit
    excess = sum(trial.mean for trial in mixed) - sum(trial.mean for trial in plain)
    return mixed if continuous <= _LARGEST_MIX and excess > _WORTH_TRANSLATION else plain
