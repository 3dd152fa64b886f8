"""Takes docs/images/page.png from a run of `guardian demo --web`: `python -m tests.page.screenshot`."""

import io
import re
import time
from pathlib import Path

from PIL import Image

from tests.page.browser import chromium
from tests.services.command import Guardian

IMAGE = Path(__file__).parents[2] / "docs/images/page.png"
SECONDS = 240

with Guardian() as guardian, chromium() as browser:
    demo = guardian.spawn("demo", "--web", "--seconds", "10m")
    demo.wait_for_output("Throttled:")
    time.sleep(SECONDS)
    page = browser.new_page(viewport={"width": 1200, "height": 1000}, device_scale_factor=1.5)
    page.goto(re.search(r"http://\S+", demo.output)[0])
    page.wait_for_selector(".heat path")
    page.wait_for_selector(".series.budget")
    charts = page.locator(".card", has=page.locator(".timeline")).bounding_box()
    picture = page.screenshot(
        clip={"x": 0, "y": 0, "width": 1200, "height": charts["y"] + charts["height"] + 11}
    )
    Image.open(io.BytesIO(picture)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(
        IMAGE, optimize=True
    )
