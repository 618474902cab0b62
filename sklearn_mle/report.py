"""A table that prints in a terminal, renders in a notebook and converts to a data frame."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from ._extras import require
from .data.columns import listed

#: The most rows that are displayed, and the letters in a line of a note.
_MOST_ROWS, _NOTE_WIDTH = 200, 96


def _cells(table: Mapping[str, Any]) -> list[tuple[list[str], bool]]:
    """Return each column's heading and cells, and whether it is aligned to the left."""
    cells = []
    for name, column in table.items():
        values = np.asarray(column)
        text = values.dtype.kind not in "fiu"
        shown = list(map(str if text else _number, values[:_MOST_ROWS]))
        if len(values) > _MOST_ROWS:
            shown.append("...")
        if shown:
            cells.append(([name, *shown], text))
    return cells


def _number(value: float) -> str:
    """Return five digits, or the whole number if that is shorter than an exponent would be."""
    if np.isnan(value):
        return "-"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.5g}"


def _lines(table: Mapping[str, Any]) -> list[str]:
    columns = []
    for cells, left in _cells(table):
        width = max(map(len, cells))
        cells.insert(1, "-" * width)
        columns.append([cell.ljust(width) if left else cell.rjust(width) for cell in cells])
    return ["  ".join(row).rstrip() for row in zip(*columns)]


def _element(tag: str, text: str, left: bool = True) -> str:
    # The classes keep notebooks from typesetting a name such as $x$.
    return (
        f'<{tag} class="tex2jax_ignore mathjax_ignore" '
        f'style="text-align: {"left" if left else "right"}">{escape(text)}</{tag}>'
    )


def _html_table(table: Mapping[str, Any]) -> str:
    columns = [
        [_element("td" if row else "th", cell, left) for row, cell in enumerate(cells)]
        for cells, left in _cells(table)
    ]
    rows = "".join(f"<tr>{''.join(row)}</tr>" for row in zip(*columns))
    return f"<table>{rows}</table>" if rows else ""


def by_owner(pairs: Iterable[tuple[str, str]]) -> str:
    """List some names for a note, after the parameter that each belongs to."""
    names: dict[str, list[str]] = {}
    for owner, name in pairs:
        names.setdefault(owner, []).append(name)
    return "; ".join(f"{owner} {listed(own)}" for owner, own in names.items())


def beside(users: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Join columns that the user named to a table's own, and mark any name that both have."""
    marked = {f"{name} (column)" if name in own else name: each for name, each in users.items()}
    return marked | dict(own)


class Report:
    """A title, lines of facts, a table and notes. Missing numbers show as a dash.

    Examples
    --------
    >>> print(Report("Speeds", ["in m/s"], {"name": ["walk"], "speed": [1.4]}))
    Speeds
    in m/s
    <BLANKLINE>
    name  speed
    ----  -----
    walk    1.4
    """

    def __init__(
        self,
        title: str,
        header: Sequence[str],
        columns: Mapping[str, Any],
        notes: Sequence[str] = (),
    ) -> None:
        self.title, self.header, self.notes = title, list(header), list(notes)
        self.columns = {name: np.asarray(values) for name, values in columns.items()}

    def to_frame(self) -> Any:
        """Return the table as a pandas data frame."""
        return require("pandas", "pandas").DataFrame(self.columns)

    def _tables(self) -> list[Mapping[str, Any]]:
        """Return the columns of each table to display, which a subclass may condense."""
        return [self.columns]

    def __repr__(self) -> str:
        tables = map(_lines, self._tables())
        notes = [textwrap.fill(note, _NOTE_WIDTH, subsequent_indent="  ") for note in self.notes]
        return "\n\n".join(
            "\n".join(part) for part in ([self.title, *self.header], *tables, notes) if part
        )

    def _repr_html_(self) -> str:
        header = "".join(_element("div", line) for line in self.header)
        tables = "".join(map(_html_table, self._tables()))
        notes = "".join(_element("p", note) for note in self.notes)
        return f"<div>{_element('h4', self.title)}{header}{tables}{notes}</div>"
