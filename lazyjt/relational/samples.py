"""A template's instances as a table to learn from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from lazyjt.errors import ModelError
from lazyjt.learning.columns import Column, Kinds, read_columns
from lazyjt.learning.mixture import fit_mixture
from lazyjt.relational.agreement import Fitted
from lazyjt.relational.database import Database, Instances, checked
from lazyjt.relational.templates import Template


@dataclass(frozen=True, eq=False)
class Sample:
    """`columns` describes each attribute as a whole, so that all templates treat it alike."""

    template: Template
    instances: Instances
    table: pd.DataFrame
    columns: Mapping[str, Column]

    def with_table(self, table: pd.DataFrame) -> Self:
        """Some of the rows, or the rows with their gaps filled."""
        return replace(self, table=table)

    def fit(self, components: int | None, seed: int) -> Fitted:
        """The mixture. Cells that are missing are integrated out."""
        slots, table = self.instances.slots, self.table.dropna(how="all")
        if unseen := [name for name, cells in table.items() if cells.isna().all()]:
            raise ModelError(f"'{self.template}' has no instance with a known {unseen[0]} to learn from.")
        kinds = {str(slot): self.columns[slot.name].variable for slot in slots}
        return Fitted(self.template, slots, fit_mixture(table, None, components, kinds, seed), len(table))


def _column(values: pd.Series, name: str, kinds: Kinds) -> Column:
    own = {name: kinds[name]} if name in kinds else None
    return read_columns(values.to_frame(name).reset_index(drop=True), own)[0][0]


def samples_of(data: Database, templates: Iterable[Template | str], kinds: Kinds | None) -> list[Sample]:
    """A sample for each of some distinct templates, or for a single one."""
    listed = templates if isinstance(templates, Iterable) and not isinstance(templates, str) else [templates]
    instances = {template: checked(data).instances(template) for template in map(Template, listed)}
    if not instances:
        raise ModelError("Give at least one template, such as 'value(A), next(A, B), value(B)'.")
    if not isinstance(kinds, Mapping | None):
        raise ModelError(f"`kinds` must map attributes to their kinds; got {kinds!r:.80}.")
    for name in kinds or ():
        data.values_of(name)
    names = {slot.name for own in instances.values() for slot in own.slots}
    columns = {name: _column(data.values_of(name), name, kinds or {}) for name in sorted(names)}
    return [Sample(template, own, data.cells(own), columns) for template, own in instances.items()]
