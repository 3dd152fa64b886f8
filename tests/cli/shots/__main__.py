"""Takes the pictures in docs/images from real runs: `python -m tests.cli.shots [demo] [top]`. Needs tmux."""

import sys
import time
from pathlib import Path

from tests.cli.shots.painting import paint
from tests.cli.shots.shop import trading
from tests.cli.shots.tmux import terminal
from tests.services import kafka
from tests.services.command import PROGRAM

IMAGES = Path(__file__).parents[3] / "docs" / "images"


def save(screen, name):
    paint(screen.capture(), screen.size).save(IMAGES / f"{name}.png", optimize=True)


def demo():
    with terminal([PROGRAM, "demo"], 120, 37) as screen:
        screen.wait_for("0:59 of 1:00")
        save(screen, "demo")


def top():
    with kafka.start() as cluster, trading(cluster) as url:
        time.sleep(115)  # For a history to draw.
        with terminal([PROGRAM, "top", "--watcher", url], 120, 30) as screen:
            screen.wait_for("healthy")
            screen.press("Down")
            time.sleep(2)
            save(screen, "top")
            screen.press("/", *"billing", "Enter")
            screen.wait_for("1 of 11")
            screen.press("Enter")
            screen.wait_for("orders/0")
            time.sleep(1)
            save(screen, "top-group")


for name in sys.argv[1:] or ["demo", "top"]:
    {"demo": demo, "top": top}[name]()
