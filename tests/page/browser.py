"""A real Chromium, driven by Playwright."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

_NAMES = "chromium", "chromium-browser", "google-chrome", "chrome"
# Playwright turns off background networking. The last option leaves the browser no host but loopback.
_OPTIONS = "--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextlib.contextmanager
def chromium():
    """Its event loop runs on this thread, so no asyncio test can run until the block ends."""
    path = next(filter(None, map(shutil.which, _NAMES)), None)
    if path is None:
        raise FileNotFoundError("Chromium is not on PATH; install it, as with `apt-get install chromium`")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_OPTIONS)
        with contextlib.closing(browser):
            yield browser
