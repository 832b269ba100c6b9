import numpy as np
import pytest

from lazyjt.learning.grids import Grid
from lazyjt.learning.splines import Splines


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("origin", [0, 1e6])
def test_closed_forms_agree_with_the_motbfs(degree, origin):
    basis = Splines(origin + np.array([0, 0.5, 0.75, 2, 9]), degree)
    densities = basis.mixtures(np.eye(basis.size))
    assert all(f.is_nonnegative() for f in densities)
    assert [f.integral() for f in densities] == pytest.approx([1] * basis.size, abs=1e-13)
    assert [f.mean() for f in densities] == pytest.approx(basis.means, abs=1e-8)
    assert [f.var() for f in densities] == pytest.approx(basis.variances)
    points = origin + np.array([0.1, 0.75, 8])
    members, values = basis.densities(points)
    expected = np.array([f(points) for f in densities]).T
    assert values == pytest.approx(np.take_along_axis(expected, members, axis=1))


def test_knots_are_no_closer_than_the_rounding():
    grid = Grid.of(np.random.default_rng(0).normal(size=5000).round(1))
    assert grid.resolution == pytest.approx(0.1)
    assert np.diff(grid.knots).min() > 0.099
