"""A table that sorts and filters, and draws only the rows in view, so that their number does not matter."""

from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, Generic

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size, Spacing
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from guardian.cli.top.layout import Column, Row, cell, fit
from guardian.patterns import matches
from guardian.text import printable


class Table(ScrollView, Generic[Row], can_focus=True):
    DEFAULT_CSS = """
    Table { height: 1fr; overflow-x: hidden; scrollbar-size-vertical: 1; scrollbar-background: $surface; }
    Table > .table--heading { text-style: bold; color: $text-muted; background: $surface; }
    Table > .table--cursor { background: $primary 35%; text-style: bold; }
    Table:nocolor > .table--cursor { text-style: bold reverse; }
    Table.stale { text-opacity: 50%; }
    """
    COMPONENT_CLASSES: ClassVar[set[str]] = {"table--heading", "table--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home,g", "move(-1000000000)", show=False),
        Binding("end,G", "move(1000000000)", show=False),
    ]

    class Changed(Message):
        """The cursor, the order or the filter has changed."""

    def __init__(
        self,
        id: str,
        columns: Sequence[Column[Row]],
        identity: Callable[[Row], Hashable],
        terms: Callable[[Row], Sequence[str]],
    ) -> None:
        """The cursor stays with a row's `identity`. The filter is matched against its `terms`."""
        super().__init__(id=id)
        self.rows: list[Row] = []  # Those that pass the filter, in order.
        self.filter = ""
        self.order: Column[Row] | None = None  # None is the order in which they were given.
        self.reverse = False
        self.all_rows: Sequence[Row] = ()
        self._columns, self._identity, self._terms = columns, identity, terms
        self._cursor = 0
        self._pinned: Hashable = None  # The row that the user selected. With none, the cursor stays on top.
        self._longest = 0
        self._empty_text = ""

    @property
    def selected(self) -> Row | None:
        return self.rows[self._cursor] if self.rows else None

    def show(self, rows: Sequence[Row], empty_text: str) -> None:
        self.all_rows, self._empty_text = rows, empty_text
        name = next(column for column in self._columns if not column.width)
        self._longest = max(cell_len(printable(text)) for text in [name.title, *map(name.text, rows)])
        self._filter_and_sort()

    def pin_cursor(self) -> None:
        """Keep the cursor on its current row from now on, even if the row moves."""
        if (row := self.selected) is not None:
            self._pinned = self._identity(row)

    def set_filter(self, text: str) -> None:
        self.filter = text.strip()
        self._reset_cursor_and_sort()

    def sort_next(self) -> None:
        choices = [None, *(column for column, _ in self._fitted_columns() if column.value)]
        following = choices.index(self.order) + 1 if self.order in choices else 0
        self._sort(choices[following % len(choices)], reverse=False)

    def reverse_order(self) -> None:
        self._sort(self.order, reverse=not self.reverse)

    def action_move(self, rows: int) -> None:
        self._cursor = max(0, min(len(self.rows) - 1, self._cursor + rows))
        self.pin_cursor()
        self._scroll_to_cursor()
        self.post_message(self.Changed())

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 2))

    def on_resize(self) -> None:
        self._scroll_to_cursor()

    async def on_click(self, event: events.Click) -> None:
        if event.y == 0:
            edge = 0
            for column, width in self._fitted_columns():
                if edge <= event.x < edge + width and column.value:
                    self._sort(column, reverse=column is self.order and not self.reverse)
                edge += width
        elif (index := self.scroll_offset.y + event.y - 1) < len(self.rows):
            self.action_move(index - self._cursor)
            if event.chain == 2:
                await self.run_action("app.open")

    def render_line(self, y: int) -> Strip:
        index, style, columns = self.scroll_offset.y + y - 1, self.rich_style, self._fitted_columns()
        if y == 0:
            cells = [cell(column, self._heading(column), width) for column, width in columns]
            style = self.get_component_rich_style("table--heading")
        elif index < len(self.rows):
            row = self.rows[index]
            cells = [cell(column, column.text(row), width, column.colour(row)) for column, width in columns]
            if index == self._cursor:
                style = self.get_component_rich_style("table--cursor")
        else:
            no_match = f"Nothing matches {self.filter}. Esc clears the filter."
            message = no_match if self.all_rows else self._empty_text
            cells = [Text(f" {printable(message)}", "dim")] if y == 2 and not self.rows else []
        line = Text().join(cells)
        line.truncate(self.size.width, pad=True)
        return Strip(line.render(self.app.console)).apply_style(style)

    def _fitted_columns(self) -> list[tuple[Column[Row], int]]:
        return fit(self._columns, self._longest, self.size.width)

    def _heading(self, column: Column[Row]) -> str:
        return column.title + ("▴" if self.reverse else "▾") * (column is self.order)

    def _sort(self, column: Column[Row] | None, *, reverse: bool) -> None:
        self.order, self.reverse = column, reverse
        self._reset_cursor_and_sort()

    def _reset_cursor_and_sort(self) -> None:
        self._pinned = None
        self._filter_and_sort()
        self._scroll_to_cursor()
        self.post_message(self.Changed())

    def _filter_and_sort(self) -> None:
        rows = [row for row in self.all_rows if not self.filter or self._passes_filter(row)]
        unknown = []
        if self.order and (value := self.order.value):
            unknown = [row for row in rows if value(row) is None]
            rows = [row for row in rows if value(row) is not None]
            rows.sort(key=value, reverse=bool(rows) and isinstance(value(rows[0]), int | float))
        self.rows = (rows[::-1] if self.reverse else rows) + unknown

        cursor_visible = 0 <= self._cursor - self.scroll_offset.y < self.size.height - 1
        fallback = 0 if self._pinned is None else max(0, min(self._cursor, len(self.rows) - 1))
        pinned = (index for index, row in enumerate(self.rows) if self._identity(row) == self._pinned)
        self._cursor = next(pinned, fallback)
        self.virtual_size = Size(0, len(self.rows) + 1)
        if cursor_visible:  # Unless the user has scrolled away from it.
            self._scroll_to_cursor()
        self.refresh()

    def _scroll_to_cursor(self) -> None:
        line, heading = Region(0, self._cursor + 1, 1, 1), Spacing(1, 0, 0, 0)
        self.scroll_to_region(line, spacing=heading, animate=False, force=True, x_axis=False)
        self.refresh()

    def _passes_filter(self, row: Row) -> bool:
        wanted = self.filter.casefold()
        return any(wanted in term or matches(term, wanted) for term in map(str.casefold, self._terms(row)))
