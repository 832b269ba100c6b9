"""From the forms in which users write a row to the rows of nodes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyjt.arrays import Floats
from lazyjt.errors import ModelError
from lazyjt.functions.motbf import MoTBF
from lazyjt.models.callables import Bound, call, is_distribution
from lazyjt.models.linear_gaussian import LinearGaussian
from lazyjt.translation.expressions import (
    Affine,
    Call,
    Expression,
    Var,
    apply,
    calls,
    combine,
    constant_of,
    evaluate,
)
from lazyjt.translation.laws import NORMAL, Law, Located, Shaped, law_of, located, parameters_of
from lazyjt.translation.nodes import Chances, Density, Formula, Row
from lazyjt.translation.tracing import recognised, symbol, trace

UNMOVED = (Affine(0.0), Affine(1.0))


@dataclass(frozen=True, eq=False)
class Opaque:
    """A user's function whose structure is unknown. Its methods call it and check the result's shape."""

    function: Bound
    owner: str
    parents: tuple[Hashable, ...]
    states: int = 0

    def describe(self, values: Sequence[Floats]) -> str:
        """The function and the values that it was called with, to begin a sentence."""
        ranges = [
            f"{name!r} = {value.flat[0]:.6g}"
            if value.min() == value.max()
            else f"{name!r} from {value.min():.6g} to {value.max():.6g}"
            for name, value in zip(self.parents, values, strict=True)
        ]
        return f"{self.owner}, called with {', '.join(ranges)}," if ranges else self.owner

    def _call(self, values: Sequence[Any]) -> tuple[Any, list[Floats]]:
        # Copies of one shape: users stack them, and may change them in place.
        arrays = [np.array(value, dtype=np.float64, ndmin=1) for value in np.broadcast_arrays(*values)]
        try:
            return call(self.function, tuple(arrays), ""), arrays
        except ModelError as error:
            raise ModelError(f"{self.describe(arrays)}{error}") from error.__cause__

    def _shaped(self, result: Any, arrays: list[Floats], expected: str) -> Floats:
        shape = arrays[0].shape if arrays else (1,)
        array = np.asarray(result) if np.isscalar(result) or hasattr(result, "__array__") else None
        if array is None or array.dtype.kind not in "biuf":
            raise ModelError(f"{self.describe(arrays)} returned {result!r:.80}; it must return {expected}.")
        if array.shape not in (shape, ()):
            raise ModelError(
                f"{self.describe(arrays)} returned the shape {array.shape} for parents of shape {shape}; "
                f"it must return {expected}, element by element."
            )
        return np.broadcast_to(array.astype(np.float64), shape)

    def value(self, *values: Any) -> Floats:
        """The result of a deterministic variable's function."""
        return self._shaped(*self._call(values), "numbers")

    def distribution(self, *values: Any) -> Any:
        """The SciPy distribution that a continuous variable's function returns."""
        result, arrays = self._call(values)
        if not is_distribution(result):
            raise ModelError(
                f"{self.describe(arrays)} returned {result!r:.80}; it must return a continuous SciPy "
                "distribution, such as stats.norm(mean, std). For a plain value, use add_deterministic."
            )
        for parameter in (parameters_of(result) or (None, [result.support()[0]]))[1]:
            self._shaped(np.asarray(parameter), arrays, "a distribution with numbers as its parameters")
        return result

    def law(self, *values: Any) -> Law:
        return law_of(self.distribution(*values))

    def chances(self, *values: Any) -> list[Floats]:
        """The probabilities that a discrete variable's function returns."""
        result, arrays = self._call(values)
        expected = f"a list of {self.states} arrays of probabilities, one for each state"
        listed = isinstance(result, list | tuple) or np.ndim(result) > 0
        if not listed or len(result) != self.states:
            found = f"{len(result)} entries" if listed else f"{result!r:.80}"
            raise ModelError(f"{self.describe(arrays)} returned {found}; it must return {expected}.")
        return [self._shaped(entry, arrays, expected) for entry in result]


def opaque_of(function: Any) -> Opaque | None:
    """The user's function behind a method of `Opaque`; None for any other function."""
    owner = getattr(function, "__self__", None)
    return owner if isinstance(owner, Opaque) else None


def is_opaque(row: Row) -> bool:
    """Whether the row holds a function whose structure is unknown."""
    functions = [part.function for argument in row.arguments for part in calls(argument)]
    hidden = opaque_of(getattr(row, "make", None)) is not None
    return hidden or not all(isinstance(f, np.ufunc) or f is np.where for f in functions)


def check_elementwise(row: Row, pilots: Mapping[int, Floats]) -> None:
    """Refuse an opaque function whose result for some values depends on the others in the array."""
    opaque = opaque_of(getattr(row, "make", None) or getattr(row.arguments[0], "function", None))
    if opaque is None or not row.inputs:
        return

    def results(chosen: slice) -> Floats:
        inputs = {number: pilots[number][chosen] for number in row.inputs}
        if isinstance(row, Chances):
            return np.array(row.columns(inputs))
        arguments = [evaluate(argument, inputs) for argument in row.arguments]
        return np.atleast_2d(
            row.make(*arguments).ppf(0.7) + 0 * arguments[0] if isinstance(row, Density) else arguments[0]
        )

    cut = 1 + len(pilots[row.inputs[0]]) // 50
    whole, apart = results(slice(None)), np.hstack([results(slice(cut)), results(slice(cut, None))])
    if not np.allclose(
        whole, apart, 1e-7, 1e-12 * np.nan_to_num(np.abs(apart[:, :cut])).max(), equal_nan=True
    ):
        parts = (
            row.arguments[0].arguments
            if isinstance(row.arguments[0], Call) and isinstance(row, Formula)
            else row.arguments
        )
        values = [evaluate(argument, {n: pilots[n] for n in row.inputs}) for argument in parts]
        raise ModelError(
            f"{opaque.describe(values)} does not work element by element: it is random, or reduces a whole "
            "array, as np.max([x, y]) does where np.maximum(x, y) is meant."
        )


def _expression(value: Any) -> Expression:
    return symbol(value).expression


def _listed(result: Any) -> tuple[Expression, ...]:
    if not isinstance(result, list | tuple | np.ndarray):  # a dict would give its keys
        raise TypeError("Not a list.")
    return tuple(map(_expression, result))


def distribution_row(source: Any, numbers: Mapping[Hashable, int]) -> Row:
    """A `LinearGaussian`, a MoTBF, or a SciPy distribution whose parameters are numbers or symbols."""
    if isinstance(source, LinearGaussian):
        mean = combine(source.intercept, [(Var(numbers[n]), b) for n, b in source.coefficients.items()])
        return Density((mean, Affine(source.std)), NORMAL) if source.std else Formula((mean,))
    if isinstance(source, MoTBF):
        return Density(UNMOVED, Located(law_of(source), tuple(source.edges.tolist())))
    if not is_distribution(source):
        raise TypeError("Not a distribution.")
    parts = parameters_of(source)
    if parts is None:
        if np.size(source.support()[0]) != 1:
            raise TypeError("An array of distributions.")
        components = getattr(source, "components", ())
        # Edges for each component of a mixture, however rare or narrow.
        places = [(*part.support(), *part.icdf([1e-9, 0.1]), *part.iccdf([1e-9, 0.1])) for part in components]
        ends = [float(end) for end in np.ravel(places) if np.isfinite(end)]
        return Density(UNMOVED, Located(law_of(source), tuple(ends)))
    return settled(Density(tuple(map(_expression, parts[1])), Shaped(parts[0])))


def settled(row: Row) -> Row:
    """The row in its simplest form, now that some of its arguments may have become constants."""
    if not isinstance(row, Density) or isinstance(row.make, Located):
        return row
    constants = [constant_of(argument) for argument in row.arguments]
    if isinstance(row.make, Shaped):
        shapes = [shape for shape in constants[:-2] if shape is not None]
        if len(shapes) == len(constants) - 2:
            return Density(row.arguments[-2:], located(row.make.family, shapes))
    elif None not in constants and (opaque := opaque_of(row.make)):
        distribution = opaque.distribution(*constants)
        parts = parameters_of(distribution)
        if parts is None:
            return Density(UNMOVED, Located(law_of(distribution)))
        return settled(Density(tuple(Affine(float(np.ravel(p)[0])) for p in parts[1]), Shaped(parts[0])))
    return row


def density_row(opaque: Opaque, numbers: Mapping[Hashable, int]) -> Row:
    """The row of a function that returns a distribution."""
    inputs = [numbers[name] for name in opaque.parents]
    traced = trace(opaque.function, inputs, lambda result: distribution_row(result, numbers))
    return traced or settled(Density(tuple(map(Var, inputs)), opaque.law))


def formula_row(
    opaque: Opaque, numbers: Mapping[Hashable, int], pilots: Callable[[list[int]], Mapping[int, Floats]]
) -> Row:
    """The row of a deterministic variable's function. `pilots` gives values that variables really take."""
    inputs = [numbers[name] for name in opaque.parents]
    found = trace(opaque.function, inputs, _expression)
    if found is None:
        found = apply(opaque.value, *map(Var, inputs))
        if len(inputs) > 2:
            with np.errstate(all="ignore"):
                found = recognised(found, pilots(inputs))
    return Formula((found,))


def chances_row(opaque: Opaque, numbers: Mapping[Hashable, int]) -> Row:
    """The row of a function that returns probabilities."""
    inputs = [numbers[name] for name in opaque.parents]
    found = trace(opaque.function, inputs, _listed)
    if found is None or len(found) != opaque.states:
        return Chances(tuple(map(Var, inputs)), opaque.chances)
    return Chances(found)
