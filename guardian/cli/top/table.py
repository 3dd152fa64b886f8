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
        """The cursor, the order or the filter has."""

    def __init__(
        self,
        id: str,
        columns: Sequence[Column[Row]],
        identity: Callable[[Row], Hashable],
        terms: Callable[[Row], Sequence[str]],
    ) -> None:
        """The cursor stays with a row's `identity`. A filter is looked for in its `terms`."""
        super().__init__(id=id)
        self.rows: list[Row] = []  # Those that pass the filter, in order.
        self.filter = ""
        self.order: Column[Row] | None = None  # None is the order in which they were given.
        self.reverse = False
        self.given: Sequence[Row] = ()
        self._columns, self._identity, self._terms = columns, identity, terms
        self._cursor = 0
        self._held: Hashable = None  # The row that the user went to. Until then the cursor stays on top.
        self._longest = 0
        self._empty = ""

    @property
    def selected(self) -> Row | None:
        return self.rows[self._cursor] if self.rows else None

    def show(self, rows: Sequence[Row], empty: str) -> None:
        self.given, self._empty = rows, empty
        name = next(column for column in self._columns if not column.width)
        self._longest = max(cell_len(printable(text)) for text in [name.title, *map(name.text, rows)])
        self._arrange()

    def hold(self) -> None:
        """Keep the cursor with its row from now on, wherever that goes."""
        if (row := self.selected) is not None:
            self._held = self._identity(row)

    def set_filter(self, text: str) -> None:
        self.filter = text.strip()
        self._rearrange()

    def sort_next(self) -> None:
        choices = [None, *(column for column, _ in self._fitted() if column.value)]
        following = choices.index(self.order) + 1 if self.order in choices else 0
        self._sort(choices[following % len(choices)], reverse=False)

    def turn_over(self) -> None:
        self._sort(self.order, reverse=not self.reverse)

    def action_move(self, rows: int) -> None:
        self._cursor = max(0, min(len(self.rows) - 1, self._cursor + rows))
        self.hold()
        self._reveal()
        self.post_message(self.Changed())

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 2))

    def on_resize(self) -> None:
        self._reveal()

    async def on_click(self, event: events.Click) -> None:
        if event.y == 0:
            edge = 0
            for column, width in self._fitted():
                if edge <= event.x < edge + width and column.value:
                    self._sort(column, reverse=column is self.order and not self.reverse)
                edge += width
        elif (index := self.scroll_offset.y + event.y - 1) < len(self.rows):
            self.action_move(index - self._cursor)
            if event.chain == 2:
                await self.run_action("app.open")

    def render_line(self, y: int) -> Strip:
        index, style = self.scroll_offset.y + y - 1, self.rich_style
        if y == 0:
            cells = [cell(column, self._heading(column), width) for column, width in self._fitted()]
            style = self.get_component_rich_style("table--heading")
        elif index < len(self.rows):
            row = self.rows[index]
            cells = [
                cell(column, column.text(row), width, column.colour(row)) for column, width in self._fitted()
            ]
            if index == self._cursor:
                style = self.get_component_rich_style("table--cursor")
        else:
            why = f"Nothing matches {self.filter}. Esc clears the filter." if self.given else self._empty
            cells = [Text(f" {printable(why)}", "dim")] if y == 2 and not self.rows else []
        line = Text().join(cells)
        line.truncate(self.size.width, pad=True)
        return Strip(line.render(self.app.console)).apply_style(style)

    def _fitted(self) -> list[tuple[Column[Row], int]]:
        return fit(self._columns, self._longest, self.size.width)

    def _heading(self, column: Column[Row]) -> str:
        return column.title + ("▴" if self.reverse else "▾") * (column is self.order)

    def _sort(self, column: Column[Row] | None, *, reverse: bool) -> None:
        self.order, self.reverse = column, reverse
        self._rearrange()

    def _rearrange(self) -> None:
        self._held = None
        self._arrange()
        self._reveal()
        self.post_message(self.Changed())

    def _arrange(self) -> None:
        rows, unknown = list(self.given), []
        if wanted := self.filter.casefold():
            rows = [row for row in rows if any(_found(wanted, term.casefold()) for term in self._terms(row))]
        if self.order and (value := self.order.value):
            unknown = [row for row in rows if value(row) is None]
            rows = [row for row in rows if value(row) is not None]
            rows.sort(key=value, reverse=bool(rows) and isinstance(value(rows[0]), int | float))
        self.rows = (rows[::-1] if self.reverse else rows) + unknown

        seen = 0 <= self._cursor - self.scroll_offset.y < self.size.height - 1
        stay = 0 if self._held is None else max(0, min(self._cursor, len(self.rows) - 1))
        self._cursor = next((i for i, row in enumerate(self.rows) if self._identity(row) == self._held), stay)
        self.virtual_size = Size(0, len(self.rows) + 1)
        if seen:  # Unless the user has scrolled away from it.
            self._reveal()
        self.refresh()

    def _reveal(self) -> None:
        line, heading = Region(0, self._cursor + 1, 1, 1), Spacing(1, 0, 0, 0)
        self.scroll_to_region(line, spacing=heading, animate=False, force=True, x_axis=False)
        self.refresh()


def _found(wanted: str, term: str) -> bool:
    return wanted in term or matches(term, wanted)
