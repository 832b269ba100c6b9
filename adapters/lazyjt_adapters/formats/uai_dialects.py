"""UAI files of two tools that list a table's entries against the format, known by their layout.

The format has the scope's last variable fastest. Each function here takes tables that were shaped in that
way, and gives them as their writer meant them, with the same axes.
"""

import re

import numpy as np

from lazyjt.arrays import Floats
from lazyjt.errors import FormatError
from lazyjt.models.validation import TOTAL_SLACK

# aGrUM ends every scope with three spaces and a name, and indents the rows of its tables by two.
_AGRUM_BAYES = re.compile(r"BAYES\n++(?:[\d ]++\n++){3}(?:(?:\d++ )++  #[^\n]*+\n++)++\d++\n++  \d")
_AGRUM_MARKOV = re.compile(r"MARKOV\n++\d++ # nbr Nodes\n")
_AGRUM_AXES = re.compile(r"^\d++ # \{([\d, ]*+)\}", re.MULTILINE)
# pgmpy has one blank line, after the scopes, and then each table on the line below its size.
_PGMPY_BAYES = re.compile(r"BAYES\n(?:[\d ]++\n)++\n(?:\d++\n\d[-+.\de ]*+\n?+)++")
_ROUNDING = 1e-9


def as_meant(text: str, scopes: list[list[str]], tables: list[Floats]) -> list[Floats]:
    """The tables of a file, reordered if aGrUM or pgmpy wrote it."""
    # Editors change the ends of lines, and people add lines of comment.
    text = "\n".join([line.rstrip() for line in text.split("\n") if not line.startswith("#")]).strip()
    if _AGRUM_BAYES.match(text):
        return [_listed_by(table, [table.ndim - 1, *range(table.ndim - 1)]) for table in tables]
    if _AGRUM_MARKOV.match(text):
        orders = [re.findall(r"\d+", listed) for listed in _AGRUM_AXES.findall(text)]
        if list(map(sorted, orders)) != list(map(sorted, scopes)):
            raise FormatError(
                "aGrUM wrote this file, and gives each table's axes in a comment such as '# {0, 1}' after "
                "its size, but those comments do not match the scopes. Save the model again."
            )
        return [
            _listed_by(table, [scope.index(key) for key in order])
            for scope, order, table in zip(scopes, orders, tables, strict=True)
        ]
    if _PGMPY_BAYES.fullmatch(text):
        # Others use so plain a layout too, so the rows' sums have to speak for pgmpy's order as well.
        theirs = [_listed_by(table, list(range(table.ndim))) for table in tables]
        if _worst_row(theirs) < min(_worst_row(tables) - _ROUNDING, TOTAL_SLACK):
            return theirs
    return tables


def _listed_by(table: Floats, fastest_first: list[int]) -> Floats:
    """The table, if its entries were listed with these axes running from the fastest to the slowest."""
    listed = table.ravel().reshape([table.shape[axis] for axis in fastest_first], order="F")
    return listed.transpose(np.argsort(fastest_first))


def _worst_row(tables: list[Floats]) -> float:
    with np.errstate(all="ignore"):
        return max((float(abs(table.sum(axis=-1) - 1).max()) for table in tables), default=0.0)
