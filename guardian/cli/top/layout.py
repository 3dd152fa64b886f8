"""Rows as lines of a given width: which columns fit, and what is left of a long name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from guardian.text import printable

Row = TypeVar("Row")

_LEAST_NAME = 18


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    width: int  # With the space before it. 0 is for the one column that takes the rest.
    text: Callable[[Row], str]
    value: Callable[[Row], Any] | None = None  # To sort by. Numbers go from high to low, and None goes last.
    colour: Callable[[Row], str] = lambda row: ""
    left: bool = False
    spare: int = 0  # In a narrow terminal, the columns with the highest are dropped first.


def fit(columns: Sequence[Column[Row]], longest: int, width: int) -> list[tuple[Column[Row], int]]:
    """The columns that fit, with their widths. `longest` is that of the names."""
    kept = list(columns)
    while True:
        room = width - 1 - sum(column.width for column in kept)
        spare = max(column.spare for column in kept)
        # Columns that matter little give way to long names, too.
        needed = min(longest + 2, _LEAST_NAME + 6 * max(0, spare - 3))
        if room >= needed or not spare:
            name = max(4, min(room, max(longest + 2, _LEAST_NAME)))
            return [(column, column.width or name) for column in kept]
        kept = [column for column in kept if column.spare < spare]


def cell(column: Column[Row], text: str, width: int, style: str = "") -> Text:
    """Whatever `text` holds, it is shown as it is: never as markup, and never as an escape code."""
    left = column.left or not column.width
    gap = 2 if left and column.width else 1
    text = shorten(printable(text), width - gap)
    padding = " " * (width - gap - cell_len(text))
    return Text.assemble(" " * gap, (text + padding if left else padding + text, style))


def shorten(name: str, width: int) -> str:
    """Names that are alike differ at their start or at their end, so it is the middle that goes."""
    if cell_len(name) <= width:
        return name
    head = max(0, width - 1) // 2
    return set_cell_size(name, head) + "…" + set_cell_size(name[::-1], max(0, width - 1 - head))[::-1]
