"""How a row tells its app what to do, and how the app reports what it saw."""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from guardian import App

Notes = dict[str, list[Any]]


def open_app() -> tuple[App, dict[str, Any], Notes]:
    """The app, the row's setup, and lists that are saved when the app stops."""
    setup = json.loads(os.environ["BENCHMARK_SETUP"])
    app = App(setup["group"], kafka=setup.get("kafka"), grace=3)
    notes: Notes = defaultdict(list)
    app.on_shutdown(lambda: Path(setup["notes"]).write_text(json.dumps(notes)))
    return app, setup, notes
