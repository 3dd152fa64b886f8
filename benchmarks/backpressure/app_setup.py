"""How a scenario passes settings to its app, and how the app passes its observations back."""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from guardian import App

Observations = dict[str, list[Any]]


def create_app() -> tuple[App, dict[str, Any], Observations]:
    """The app, the scenario's settings, and named lists of observations that are saved when the app stops."""
    setup = json.loads(os.environ["BENCHMARK_SETUP"])
    app = App(setup["group"], kafka=setup.get("kafka"), grace=3)
    observations: Observations = defaultdict(list)
    app.on_shutdown(lambda: Path(setup["observations"]).write_text(json.dumps(observations)))
    return app, setup, observations
