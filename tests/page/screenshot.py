"""Takes the page's pictures in docs/images, from groups on real Kafka: `python -m tests.page.screenshot`."""

import io
import os
import time
from pathlib import Path

from PIL import Image

from tests.cli.screenshots.traffic import running_groups
from tests.page.browser import chromium
from tests.services import kafka, processes

IMAGES = Path(__file__).parents[2] / "docs/images"
WIDTH = 1200


def save(browser, url, name, theme):
    """The picture ends below the card that has the charts or the list."""
    page = browser.new_page(
        viewport={"width": WIDTH, "height": 1100}, device_scale_factor=1.5, color_scheme=theme
    )
    page.goto(url)
    page.wait_for_selector(".heat path, .sparkline")
    page.wait_for_timeout(2000)
    card = page.locator(".card:has(.timeline, .groups)").bounding_box()
    picture = page.screenshot(
        clip={"x": 0, "y": 0, "width": WIDTH, "height": card["y"] + card["height"] + 11}
    )
    colours = (
        Image.open(io.BytesIO(picture)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
    )
    colours.save(IMAGES / f"{name}.png", optimize=True)


with kafka.start() as cluster, processes.scratch() as state, chromium() as browser:
    os.environ["XDG_STATE_HOME"] = str(state)
    with running_groups(cluster) as url:
        start = int(time.time()) + 10
        time.sleep(125)  # So that the charts have some history.
        save(browser, url, "page-groups", "dark")
        save(browser, f"{url}/?group=billing&from={start}", "page", "light")
