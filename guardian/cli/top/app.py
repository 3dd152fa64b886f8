"""The screen of `guardian top`: one table at a time, and the keys that move between them."""

import time
from typing import Any, ClassVar

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Footer, Input, Static

from guardian.cli.render import throttle_table
from guardian.cli.top import columns, panels, rows
from guardian.cli.top.columns import Budget, Event, GroupRow, MemberRow, PartitionRow
from guardian.cli.top.poller import Poller, Snapshot
from guardian.cli.top.table import Table
from guardian.cli.top.theme import ANSI, THEME
from guardian.clock import Clock
from guardian.text import printable

_STALE_AFTER = 10.0

_GROUP_VIEWS = "partitions", "members"  # The views of one opened group.
_TALL_HEIGHT = 30  # From this many lines, the list of groups has charts too.


class Top(App[None]):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#groups"
    CSS = """
    Static { padding: 0 1; }
    #title, #counts { height: 1; text-wrap: nowrap; text-overflow: ellipsis; }
    #title { background: $panel; }
    #below { border-top: solid $panel-lighten-1; }
    #banner { max-height: 3; background: $surface; }
    Input { padding: 0 1; }
    Static.stale { text-opacity: 50%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", key_display="enter"),
        Binding("escape", "leave", "back"),
        Binding("tab,left,right", "other_tab", "switch", key_display="tab", priority=True),
        # With priority, so that the keys typed right after it go to the filter and do not run commands.
        Binding("slash", "filter", "filter", priority=True),
        Binding("s", "sort", "sort"),
        Binding("r", "reverse", "reverse"),
        Binding("t", "view('throttle')", "throttle"),
        Binding("v", "view('events')", "events"),
        Binding("z", "zoom", "zoom"),
        Binding("e", "view('errors')", "errors"),
        Binding("q", "quit", "quit"),
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, poller: Poller, address: str, clock: Clock = time.monotonic) -> None:
        super().__init__()
        self.ansi_theme_dark = ANSI
        self.register_theme(THEME)
        self.theme = THEME.name
        self.view = "groups"
        self._poller, self._address, self._clock = poller, address, clock
        self._snapshot = Snapshot()
        self._opened_group: str | None = None
        self._drawn_at = 0.0
        self._filter_input = Input(
            placeholder="Filter: part of a name, a pattern, or a verdict", compact=True, select_on_focus=False
        )
        self._panels = {
            name: Static(id=name, markup=False) for name in ("title", "counts", "above", "below", "banner")
        }
        self._groups = Table[GroupRow]("groups", columns.GROUPS, lambda row: row.reading.group, _group_terms)
        tables: list[Table[Any]] = [
            self._groups,
            Table[PartitionRow]("partitions", columns.PARTITIONS, lambda row: row.name, _partition_terms),
            Table[MemberRow]("members", columns.MEMBERS, lambda row: row.member.id, _member_terms),
            Table[Budget]("throttle", columns.BUDGETS, lambda row: row["topic"], lambda row: [row["topic"]]),
            Table[Event]("events", columns.EVENTS, lambda row: tuple(row.values()), _event_terms),
            Table[str]("errors", columns.ERRORS, str, lambda row: [row]),
        ]
        self.tables = {str(table.id): table for table in tables}

    @property
    def table(self) -> Table[Any]:
        return self.tables[self.view]

    def compose(self) -> ComposeResult:
        title, counts, above, below, banner = self._panels.values()
        yield from (title, counts, above, *self.tables.values(), below, banner, self._filter_input, Footer())

    def on_mount(self) -> None:
        self._switch_view("groups")
        self.set_interval(0.1, self._take_snapshot)

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw)

    def on_table_changed(self) -> None:
        self._draw()

    def on_input_changed(self, event: Input.Changed) -> None:
        self.table.set_filter(event.value)

    def on_input_submitted(self) -> None:
        self._switch_view(self.view)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "other_tab":
            return self.view in _GROUP_VIEWS and not self._filter_input.display
        if action == "zoom":
            return bool(self._poller.watcher) and self.view in _GROUP_VIEWS
        if parameters == ("events",):
            return bool(self._poller.watcher)
        if action == "filter":
            return not self._filter_input.display
        if action == "leave":
            return self.view != "groups" or self._filter_input.display or bool(self.table.filter)
        return action != "open" or self.view == "groups"

    def action_open(self) -> None:
        if row := self._groups.selected:
            self._groups.pin_cursor()
            self._opened_group = row.reading.group
            for view in _GROUP_VIEWS:
                self.tables[view].set_filter("")
            self._switch_view("partitions")

    def action_leave(self) -> None:
        filtering = self._filter_input.display or self.table.filter
        if filtering:
            self.table.set_filter("")
        self._switch_view(self.view if filtering else "groups")

    def action_other_tab(self) -> None:
        self._switch_view("members" if self.view == "partitions" else "partitions")

    def action_view(self, view: str) -> None:
        self._switch_view("groups" if view == self.view else view)

    def action_filter(self) -> None:
        self._filter_input.value, self._filter_input.display = self.table.filter, True
        self._filter_input.action_end()
        self.set_focus(self._filter_input)
        self.refresh_bindings()

    def action_zoom(self) -> None:
        self._poller.next_span()

    def action_sort(self) -> None:
        self.table.sort_next()

    def action_reverse(self) -> None:
        self.table.reverse_order()

    def _switch_view(self, view: str) -> None:
        self.view, self._filter_input.display = view, False
        self._poller.want_events(view == "events")
        for table in self.tables.values():
            table.display = table is self.table
        self.set_focus(self.table)
        self.refresh_bindings()
        self._fill_tables()

    def _take_snapshot(self) -> None:
        if self._poller.latest is not self._snapshot:
            self._snapshot = self._poller.latest
            self._fill_tables()
        elif self._clock() - self._drawn_at > 1.5:
            self._draw()  # The source hangs, so show how old the last snapshot is.

    def _fill_tables(self) -> None:
        snapshot = self._snapshot
        no_data = "" if snapshot.report else "No readings."
        no_groups = "No consumer group has commits or members, or none matches."
        self._groups.show(rows.groups(snapshot), no_data or no_groups)
        focus = snapshot.focus if snapshot.focus and snapshot.focus.group == self._opened_group else None
        if self.view in _GROUP_VIEWS and not focus:
            self.table.show([], no_data)
        elif focus and self.view == "partitions":
            self.table.show(rows.partitions(focus), "It has no partitions.")
        elif focus and self.view == "members":
            no_members = "Its members could not be read." if focus.members is None else "It has no members."
            self.table.show(rows.members(focus), no_members)
        elif self.view == "throttle":
            self.table.show(snapshot.budgets, no_data or "No watcher is publishing budgets.")
        elif self.view == "events":
            self.table.show(snapshot.events, "No events.")
        elif self.view == "errors":
            self.table.show(snapshot.errors, no_data or "No errors.")
        self._draw()

    def _draw(self) -> None:
        snapshot, self._drawn_at = self._snapshot, self._clock()
        sample_age = self._drawn_at - (snapshot.sampled_at or self._drawn_at)
        stale = sample_age > _STALE_AFTER and snapshot.report is not None
        above, below = self._panels_around_table()
        width = self.size.width - 2
        contents = {
            "title": panels.title(snapshot, self._address, sample_age if stale else None, width),
            "counts": None if self.view in _GROUP_VIEWS and not self.table.filter else self._counts_line(),
            "above": above,
            "below": below,
            "banner": Group(banner) if (banner := panels.error_banner(snapshot, sample_age)) else None,
        }
        for name, content in contents.items():
            self._panels[name].display = content is not None
            self._panels[name].update(content or "")
        for widget in self.table, *(self._panels[name] for name in ("counts", "above", "below")):
            widget.set_class(stale, "stale")

    def _counts_line(self) -> Text:
        table = self.table
        if table.filter:
            matching = f"{len(table.rows):,} of {len(table.all_rows):,}"
            return Text(f"{matching} match {printable(table.filter)}", "bold")
        return panels.counts_line(self._snapshot)

    def _panels_around_table(self) -> tuple[RenderableType | None, RenderableType | None]:
        """What goes above and below the table."""
        selected, height = self.table.selected, self.size.height
        if self.view == "errors":
            return None, Text(printable(selected)) if selected else None
        if self.view == "events":
            return None, Text(printable(selected["text"])) if selected else None
        if self.view == "throttle":
            width = self.size.width - 2
            details = list(throttle_table.lines([selected], width)) if selected else self._snapshot.notes
            return None, Text("\n".join(map(printable, details[: height // 2]))) or None

        in_group = self.view in _GROUP_VIEWS
        opened = (row for row in self._groups.all_rows if row.reading.group == self._opened_group)
        row = next(opened, None) if in_group else selected
        self._poller.focus_on(row.reading.group if row and (in_group or height >= _TALL_HEIGHT) else None)
        if row is None:
            missing = Text(f"{printable(self._opened_group or '')} is not in the readings now.", "yellow")
            return Group(missing) if in_group else None, None
        focus = self._snapshot.focus
        # Until the finer history arrives, the charts use the history of the TREND column.
        group = focus if focus and focus.group == row.reading.group else row.reading
        if in_group:
            charts = panels.charts(group, max(5, min(16, height * 2 // 5 - 1)))
            spacer = [Text()] if height >= _TALL_HEIGHT else []
            return Group(panels.group_details(row), *spacer, charts, panels.tabs(group, self.view)), None
        charts = panels.charts(group, min(14, height // 3 - 1)) if height >= _TALL_HEIGHT else Group()
        return None, Group(panels.group_details(row), charts)


def _group_terms(row: GroupRow) -> list[str]:
    return [row.reading.group, row.reading.verdict.label, *(topic.topic for topic in row.reading.topics)]


def _partition_terms(row: PartitionRow) -> list[str]:
    return [row.name, columns.partition_note(row.reading), *(member.client for member in row.members)]


def _member_terms(row: MemberRow) -> list[str]:
    return [row.member.client, row.member.host, row.member.id]


def _event_terms(row: Event) -> list[str]:
    return [row[key] or "" for key in ("kind", "group", "topic", "text")]
