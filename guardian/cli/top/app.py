"""The screen of `guardian top`: one table at a time, and the keys that move between them."""

import time
from typing import Any, ClassVar

from rich.console import Group, RenderableType
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Footer, Input, Static

from guardian.cli.render import throttle_table
from guardian.cli.top import columns, panels, rows
from guardian.cli.top.columns import Budget, GroupRow, MemberRow, PartitionRow
from guardian.cli.top.feed import Feed, Snapshot
from guardian.cli.top.look import ANSI, THEME
from guardian.cli.top.table import Table
from guardian.text import printable

STALE_AFTER = 10.0

_INSIDE = "partitions", "members"  # The views of one group.
_TALL = 30  # From this many lines, the list of groups has charts too.


class Top(App[None]):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#groups"
    CSS = """
    Static { padding: 0 1; }
    #title, #tally { height: 1; text-wrap: nowrap; text-overflow: ellipsis; }
    #title { background: $panel; }
    #below { border-top: solid $panel-lighten-1; }
    #alarm { max-height: 3; background: $surface; }
    Input { padding: 0 1; }
    Static.stale { text-opacity: 50%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", key_display="enter"),
        Binding("escape", "leave", "back"),
        Binding("tab,left,right", "other_tab", "switch", key_display="tab", priority=True),
        # With priority, so that the keys typed right after it reach the filter and are not taken for commands.
        Binding("slash", "filter", "filter", priority=True),
        Binding("s", "sort", "sort"),
        Binding("r", "reverse", "reverse"),
        Binding("t", "view('throttle')", "throttle"),
        Binding("e", "view('errors')", "errors"),
        Binding("q", "quit", "quit"),
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, feed: Feed, place: str) -> None:
        super().__init__()
        self.ansi_theme_dark = ANSI
        self.register_theme(THEME)
        self.theme = THEME.name
        self.view = "groups"
        self._feed, self._place = feed, place
        self._snapshot = Snapshot()
        self._opened: str | None = None
        self._drawn = 0.0
        self._entry = Input(
            placeholder="Filter: part of a name, a pattern, or a verdict", compact=True, select_on_focus=False
        )
        self._panels = {
            name: Static(id=name, markup=False) for name in ("title", "tally", "above", "below", "alarm")
        }
        self._groups = Table[GroupRow]("groups", columns.GROUPS, lambda row: row.reading.group, _group_terms)
        tables: list[Table[Any]] = [
            self._groups,
            Table[PartitionRow]("partitions", columns.PARTITIONS, lambda row: row.name, _partition_terms),
            Table[MemberRow]("members", columns.MEMBERS, lambda row: row.member.id, _member_terms),
            Table[Budget]("throttle", columns.BUDGETS, lambda row: row["topic"], lambda row: [row["topic"]]),
            Table[str]("errors", columns.ERRORS, str, lambda row: [row]),
        ]
        self.tables = {str(table.id): table for table in tables}

    @property
    def table(self) -> Table[Any]:
        return self.tables[self.view]

    def compose(self) -> ComposeResult:
        title, tally, above, below, alarm = self._panels.values()
        yield from (title, tally, above, *self.tables.values(), below, alarm, self._entry, Footer())

    def on_mount(self) -> None:
        self._go("groups")
        self.set_interval(0.1, self._check)

    def on_resize(self, _: events.Resize) -> None:
        self.call_after_refresh(self._draw)

    def on_table_changed(self) -> None:
        self._draw()

    def on_input_changed(self, event: Input.Changed) -> None:
        self.table.set_filter(event.value)

    def on_input_submitted(self) -> None:
        self._go(self.view)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "other_tab":
            return self.view in _INSIDE and not self._entry.display
        if action == "filter":
            return not self._entry.display
        if action == "leave":
            return self.view != "groups" or self._entry.display or bool(self.table.filter)
        return action != "open" or self.view == "groups"

    def action_open(self) -> None:
        if row := self._groups.selected:
            self._groups.hold()
            self._opened = row.reading.group
            for view in _INSIDE:
                self.tables[view].set_filter("")
            self._go("partitions")

    def action_leave(self) -> None:
        filtering = self._entry.display or self.table.filter
        if filtering:
            self.table.set_filter("")
        self._go(self.view if filtering else "groups")

    def action_other_tab(self) -> None:
        self._go("members" if self.view == "partitions" else "partitions")

    def action_view(self, view: str) -> None:
        self._go("groups" if view == self.view else view)

    def action_filter(self) -> None:
        self._entry.value, self._entry.display = self.table.filter, True
        self._entry.action_end()
        self.set_focus(self._entry)
        self.refresh_bindings()

    def action_sort(self) -> None:
        self.table.sort_next()

    def action_reverse(self) -> None:
        self.table.turn_over()

    def _go(self, view: str) -> None:
        self.view, self._entry.display = view, False
        for table in self.tables.values():
            table.display = table is self.table
        self.set_focus(self.table)
        self.refresh_bindings()
        self._fill()

    def _check(self) -> None:
        if self._feed.latest is not self._snapshot:
            self._snapshot = self._feed.latest
            self._fill()
        elif time.monotonic() - self._drawn > 1.5:  # The source hangs, and the screen must come to say so.
            self._draw()

    def _fill(self) -> None:
        snapshot = self._snapshot
        blank = "" if snapshot.report else "No readings."
        self._groups.show(
            rows.groups(snapshot), blank or "No consumer group has commits or members, or none matches."
        )
        focus = snapshot.focus if snapshot.focus and snapshot.focus.group == self._opened else None
        if self.view == "partitions":
            self.table.show(
                rows.partitions(focus) if focus else [], "It has no partitions." if focus else blank
            )
        elif self.view == "members":
            why = (
                "Its members could not be read." if focus and focus.members is None else "It has no members."
            )
            self.table.show(rows.members(focus) if focus else [], why if focus else blank)
        elif self.view == "throttle":
            self.table.show(snapshot.budgets, blank or "No watcher is publishing budgets.")
        elif self.view == "errors":
            self.table.show(snapshot.errors, blank or "No errors.")
        self._draw()

    def _draw(self) -> None:
        snapshot, self._drawn = self._snapshot, time.monotonic()
        silence = self._drawn - (snapshot.sampled or self._drawn)
        stale = silence > STALE_AFTER and snapshot.report is not None
        above, below = self._surroundings()
        shown = {
            "title": panels.title(snapshot, self._place, silence if stale else None, self.size.width - 2),
            "tally": None if self.view in _INSIDE and not self.table.filter else self._tally(),
            "above": above,
            "below": below,
            "alarm": Group(alarm) if (alarm := panels.alarm(snapshot, silence)) else None,
        }
        for name, content in shown.items():
            self._panels[name].display = content is not None
            self._panels[name].update(content or "")
        for widget in self.table, *(self._panels[name] for name in ("tally", "above", "below")):
            widget.set_class(stale, "stale")

    def _tally(self) -> Text:
        table = self.table
        if table.filter:
            return Text(
                f"{len(table.rows):,} of {len(table.given):,} match {printable(table.filter)}", "bold"
            )
        return panels.tally(self._snapshot)

    def _surroundings(self) -> tuple[RenderableType | None, RenderableType | None]:
        """What goes above and below the table."""
        selected, height = self.table.selected, self.size.height
        if self.view == "errors":
            return None, Text(printable(selected)) if selected else None
        if self.view == "throttle":
            about = (
                list(throttle_table.lines([selected], self.size.width - 2))
                if selected
                else self._snapshot.notes
            )
            return None, Text("\n".join(map(printable, about[: height // 2]))) or None

        inside = self.view in _INSIDE
        row = (
            next((r for r in self._groups.given if r.reading.group == self._opened), None)
            if inside
            else selected
        )
        self._feed.follow(row.reading.group if row and (inside or height >= _TALL) else None)
        if row is None:
            gone = Text(f"{printable(self._opened or '')} is not in the readings now.", "yellow")
            return Group(gone) if inside else None, None
        focus = self._snapshot.focus
        # Until the finer history is in, the charts are drawn from that of the trend.
        group = focus if focus and focus.group == row.reading.group else row.reading
        if inside:
            charts = panels.charts(group, max(5, min(16, height * 2 // 5 - 1)))
            return Group(
                panels.account(row), *[Text()] * (height >= _TALL), charts, panels.tabs(group, self.view)
            ), None
        charts = panels.charts(group, min(14, height // 3 - 1)) if height >= _TALL else Group()
        return None, Group(panels.account(row), charts)


def _group_terms(row: GroupRow) -> list[str]:
    return [row.reading.group, row.reading.verdict.label, *(topic.topic for topic in row.reading.topics)]


def _partition_terms(row: PartitionRow) -> list[str]:
    return [row.name, columns.condition(row.reading), *(member.client for member in row.members)]


def _member_terms(row: MemberRow) -> list[str]:
    return [row.member.client, row.member.host, row.member.id]
