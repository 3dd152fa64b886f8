"""Fits a table to the terminal's width, by dropping columns and shortening long names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from guardian.text import printable

Row = TypeVar("Row")

_MIN_NAME_WIDTH = 18


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    width: int  # With the space before it. 0 is for the one column that takes the rest.
    text: Callable[[Row], str]
    value: Callable[[Row], Any] | None = None  # To sort by. Numbers go from high to low, and None goes last.
    colour: Callable[[Row], str] = lambda row: ""
    left: bool = False
    drop_order: int = 0  # In a narrow terminal, the highest is dropped first. 0 is never dropped.


def fit(columns: Sequence[Column[Row]], longest: int, width: int) -> list[tuple[Column[Row], int]]:
    """The columns that fit, with their widths. `longest` is the width of the longest name."""
    kept = list(columns)
    while True:
        available = width - 1 - sum(column.width for column in kept)
        drop_order = max(column.drop_order for column in kept)
        # The least important columns are also dropped to make room for long names.
        needed = min(longest + 2, _MIN_NAME_WIDTH + 6 * max(0, drop_order - 3))
        if available >= needed or not drop_order:
            name = max(4, min(available, max(longest + 2, _MIN_NAME_WIDTH)))
            return [(column, column.width or name) for column in kept]
        kept = [column for column in kept if column.drop_order < drop_order]


def cell(column: Column[Row], text: str, width: int, style: str = "") -> Text:
    """Shows `text` literally: markup and escape codes are not interpreted."""
    left = column.left or not column.width
    gap = 2 if left and column.width else 1
    text = shorten(printable(text), width - gap)
    padding = " " * (width - gap - cell_len(text))
    return Text.assemble(" " * gap, (text + padding if left else padding + text, style))


def shorten(name: str, width: int) -> str:
    """Cuts out the middle, since similar names differ at their start or at their end."""
    if cell_len(name) <= width:
        return name
    head = max(0, width - 1) // 2
    return set_cell_size(name, head) + "…" + set_cell_size(name[::-1], max(0, width - 1 - head))[::-1]
