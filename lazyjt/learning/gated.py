"""Fitting a `GatedNode`. Its shares maximise the likelihood under a Dirichlet penalty, by EM."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from lazyjt.arrays import Floats
from lazyjt.learning.gates import Gate, product
from lazyjt.learning.gaussians import Gaussian
from lazyjt.learning.nodes import GatedNode
from lazyjt.learning.pilots import pilot_of
from lazyjt.learning.samples import Sample
from lazyjt.learning.shares import compacted, expected_counts
from lazyjt.learning.splines import outcomes

_STEPS, _SHAPING_STEPS = 8, 2


@dataclass(frozen=True)
class Gated:
    """A recipe: the gates, the child's number of pieces, and the penalty's strength in rows.

    The penalty draws the shares towards a flexible pilot, or towards a `gaussian` fit if there is one.
    """

    gates: tuple[Gate, ...]
    pieces: int
    strength: float
    gaussian: Gaussian | None = None

    def fit(self, sample: Sample) -> GatedNode:
        grid = sample.child.grid
        basis = grid.basis(self.pieces) if grid else None
        pilot = self.gaussian.fit(sample) if self.gaussian else pilot_of(self.gates, sample)
        prior = pilot.prior(self.gates, basis)
        prior = prior.reshape(-1, prior.shape[-1])
        factors = [
            sample.once((n, gate), partial(gate.local, sample.cells[n]))
            for n, gate in enumerate(self.gates, 1)
        ]
        child = sample.once(basis, lambda: outcomes(basis, sample.cells[0]))
        # Where parents are correlated, most combinations have no row. They keep the prior.
        used, gate = compacted(product(self.gates, factors, len(sample)), len(prior))
        shares, shape = prior[used], 1.0
        for _ in range(_SHAPING_STEPS if basis and len(prior) > 1 else 0):
            # What the pilot misses in the child's own shape, such as a peak at a tie, all gates' rows share.
            counts = expected_counts(gate, child, shares, sample.weights)
            change = (counts.sum(axis=0) + self.strength) / (counts.sum(axis=1) @ shares + self.strength)
            shares, shape = _normalised(shares * change), shape * change
        penalty, is_counting = self.strength * shares, gate.members.shape[1] * child.members.shape[1] == 1
        for _ in range(1 if is_counting else _STEPS):
            shares = expected_counts(gate, child, shares, sample.weights)
            shares += penalty
            _normalised(shares)
        result = _normalised(prior * shape)
        result[used] = shares
        return GatedNode(sample.columns, self.gates, basis, result)


def _normalised(shares: Floats) -> Floats:
    shares *= 1 / (shares @ np.ones(shares.shape[1]))[:, None]
    return shares
