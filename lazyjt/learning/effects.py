"""The parents' effects in a pilot regression: slopes, bends, steps, and interactions of pairs."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

from lazyjt.arrays import Floats
from lazyjt.compiled import at, kernel
from lazyjt.learning.gates import Gate
from lazyjt.learning.samples import Sample
from lazyjt.learning.splines import Local, Splines

_BENDS = 16  # pieces of a continuous parent's effect
_STIFFNESSES = 10.0 ** np.arange(5, -2, -1)  # penalties on bends; others are 1
_MOST_PAIRS = 6
_USUAL_ERROR = 0.03  # as a share of the targets' range
FREE, _INTERACTION = 1000.0, 3.0  # a feature that is scaled up is all the less penalised


@kernel
def _bends(hats: Local, out: Floats) -> None:
    """How many pieces each point lies beyond each knot."""
    for knot in range(len(out)):
        own, members, values = at(out, knot * out.shape[1]), at(hats.members, 0), at(hats.values, 0)
        for row in range(out.shape[1]):
            own[row] = max(members[2 * row] + values[2 * row + 1] - knot, 0.0)


def _effects(gate: Gate, points: Floats) -> Floats:
    """What a parent's own effect is a sum of, shaped (features, points): steps, or a slope and then bends."""
    if gate.grid is None:
        return np.equal.outer(np.arange(gate.size), gate.local(points).members[:, 0]).astype(np.float64)
    knots = gate.grid.coarse(_BENDS)
    features = np.empty((len(knots), len(points)))
    features[0] = FREE * (gate.grid.standardised(points) - 0.5)
    _bends(Splines(knots, 1).local(points), features[1:])
    return features


def _pairs(gates: Sequence[Gate]) -> list[tuple[int, int]]:
    """The parents that interact: a slope with another slope, or with the steps of a small gate."""
    trending = [position for position, gate in enumerate(gates) if gate.grid]
    small = [position for position, gate in enumerate(gates) if not gate.grid and 1 < gate.size <= 8]
    pairs = [*combinations(trending, 2), *product(trending, small)]
    return pairs if len(pairs) <= _MOST_PAIRS else []


def _interacting(gate: Gate, effects: Floats) -> Floats:
    """The features by which a parent interacts."""
    return effects[:1] * (_INTERACTION / FREE) if gate.grid else effects


def design_of(gates: Sequence[Gate], sample: Sample) -> Floats:
    blocks = [_effects(gate, points) for gate, points in zip(gates, sample.cells[1:], strict=True)]
    products = [
        _interacting(gates[i], blocks[i]) * _interacting(gates[j], blocks[j]) for i, j in _pairs(gates)
    ]
    return np.vstack([np.full(len(sample), FREE), *blocks, *products])


def at_anchors(gates: Sequence[Gate], coefficients: Floats, anchors: Sequence[Floats] = ()) -> Floats:
    """A regression at each combination of the gates' anchors, or of others.

    The axes are the gates', then any targets'.
    """

    def along(position: int, values: Floats) -> Floats:
        return values.reshape(*[1] * position, -1, *[1] * (len(gates) - position - 1), *values.shape[1:])

    blocks = [_effects(gate, anchors[n] if anchors else gate.anchors) for n, gate in enumerate(gates)]
    total, start = FREE * coefficients[0], 1
    for position, block in enumerate(blocks):
        total = total + along(position, block.T @ coefficients[start : (start := start + len(block))])
    for i, j in _pairs(gates):
        slope = _interacting(gates[i], blocks[i]).reshape(-1, *[1] * (coefficients.ndim - 1))
        other = _interacting(gates[j], blocks[j])
        total = total + along(i, slope) * along(
            j, other.T @ coefficients[start : (start := start + len(other))]
        )
    return np.asarray(total)


def penalties_of(gates: Sequence[Gate], stiffness: float) -> Floats:
    """One for each feature of the `design_of`."""
    own = [
        [1, *[stiffness] * min(_BENDS, gate.grid.pieces)] if gate.grid else [1] * gate.size for gate in gates
    ]
    products = sum(1 if gates[j].grid else gates[j].size for _, j in _pairs(gates))
    return np.concatenate([[1.0], *own, [1] * products])


def gram_of(design: Floats, weights: Floats) -> Floats:
    """The weighted products of each pair of features."""
    scaled = design * np.sqrt(weights)
    return scaled @ scaled.T


def best_penalties(
    gates: Sequence[Gate], design: Floats, gram: Floats, targets: Floats, weights: Floats, error: float
) -> Floats:
    """The penalties of the stiffness that generalised cross-validation finds best."""
    fixed = penalties_of(gates, 0)
    # A penalty is the errors' variance over an effect's, so it has to fade where the errors are small.
    penalties = np.clip(error / _USUAL_ERROR, 0.01, 1) ** 2 * fixed + np.outer(
        _STIFFNESSES if not fixed.all() else [1], fixed == 0
    )
    inverses = np.linalg.inv(gram + penalties[:, None] * np.eye(len(gram)))
    freedoms = len(gram) - np.einsum("sii,si->s", inverses, penalties)
    spare = np.maximum(weights.sum() - 1.4 * freedoms, 1e-3)  # plain GCV is known to undersmooth
    errors = inverses @ (design @ (weights * targets)) @ design - targets
    return np.asarray(penalties[(errors**2 @ weights / spare**2).argmin()])


def spans_of(gates: Sequence[Gate], coefficients: Floats) -> Floats:
    """How far each parent's own effect moves a regression."""
    spans, start = [], 1
    for gate in gates:
        features = _effects(gate, gate.anchors)
        effect = features.T @ coefficients[start : (start := start + len(features))]
        spans.append(np.ptp(effect, axis=0).max())
    return np.array(spans)
