"""Takes the screenshots in docs/images: `python -m tests.cli.screenshots [demo] [top]`. Needs tmux."""

import sys
import time
from pathlib import Path

from tests.cli.screenshots.render import to_image
from tests.cli.screenshots.tmux import terminal
from tests.cli.screenshots.traffic import running_groups
from tests.services import kafka
from tests.services.command import PROGRAM

IMAGES = Path(__file__).parents[3] / "docs" / "images"


def save(screen, name):
    to_image(screen.capture(), screen.size).save(IMAGES / f"{name}.png", optimize=True)


def demo():
    with terminal([PROGRAM, "demo"], 120, 37) as screen:
        screen.wait_for("0:59 of 1:00")
        save(screen, "demo")


def top():
    with kafka.start() as cluster, running_groups(cluster) as url:
        time.sleep(115)  # So that the charts have some history.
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
