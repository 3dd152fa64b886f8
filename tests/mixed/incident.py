"""A flood, followed as an operator would. It is too slow for `make test`: `make campaign-watcher` runs it.

Its screenshots are left in pytest's temporary folder, whose path it prints.
"""

import re

import pytest
from playwright.sync_api import expect

from tests.mixed import watcher
from tests.mixed.run import GROUP, TOPIC, add_protected_group, overload
from tests.notify.receiver import TOKEN, receiving
from tests.page.browser import chromium
from tests.services import mixed
from tests.services.ports import free_port
from tests.services.waiting import until

WAIT = 300
REASON = "flood from checkout"


@pytest.mark.timeout(1200)
def test_a_flood_is_followed_from_notice_to_page_to_remedy_and_read_after_a_restart(tmp_path, guardian):
    with mixed.start() as cluster, receiving() as receiver, chromium() as browser:
        add_protected_group(cluster, tmp_path)
        config = {
            "listen": f"127.0.0.1:{free_port()}",
            "window": "20s",
            "notify": {"to": receiver.url, "after": "25s"},  # Above the window, in which the rates turn.
            # The rule only observes, so that the remedy is left to the operator.
            "protect": [{"group": GROUP, "topic": TOPIC, "max_age": "5m", "mode": "observe"}],
            # No other group may share the flood's notice, even on a slow machine.
            "silence": [{"group": group, "until": "2999-01-01T00:00Z"} for group in mixed.KINDS],
        }
        expect.set_options(timeout=WAIT * 1000)
        page = browser.new_page(viewport={"width": 1280, "height": 1100})

        def follow(kind):
            """Open the link of the only notice of this kind."""
            [notice] = until(lambda: [each for each in receiver.notices if each["type"] == kind], WAIT)
            print(f"\n{notice['title']}\n{notice['message']}")
            page.goto(notice["message"].splitlines()[-1])
            expect(page.locator("h1")).to_have_text(GROUP)
            return notice

        def screenshot(name):
            expect(page.locator(".series.lag .line")).to_have_attribute("d", re.compile("^M"))
            page.screenshot(path=tmp_path / name, full_page=True)
            print(tmp_path / name)

        def expect_events(*texts):
            page.goto(f"{page.url}&events=all")
            for text in texts:
                expect(page.locator(".events li", has_text=text).first).to_be_visible()

        with watcher.start(cluster, tmp_path, **config) as first, overload(cluster.kafka):
            start = follow("failure")
            assert start["title"] == f"{GROUP} is falling behind"
            assert "/s come in and" in start["message"]
            expect(page.locator(".pill")).to_have_text("falling behind")
            expect(page.locator(".diagnosis")).to_contain_text("/s come in and")
            screenshot("1-flood.png")

            remedy = ["set", TOPIC, 20, "--for", "30m", "--reason", REASON]
            print(guardian("throttle", *remedy, "-b", cluster.kafka.bootstrap, check=True).stdout)
            expect_events(REASON)
            expect(page.locator(".pill")).to_have_text("catching up")
            screenshot("2-remedy.png")

            # Killed in the middle of the incident: its successor must end it, and not announce it again.
            first.process.kill()
            first.process.wait()
            with watcher.start(cluster, tmp_path, **config) as second:
                follow("success")
                expect_events("Falling behind", REASON, "Healthy")
                screenshot("3-after-the-restart.png")
                listed = guardian(
                    "events", "--watcher", second.http.base_url, "-g", GROUP, "-t", TOPIC, check=True
                )
                print(listed.stdout)

    assert re.search(f"falling behind.*{REASON}.*healthy", listed.stdout, re.DOTALL | re.IGNORECASE)
    assert receiver.titles == [f"{GROUP} is falling behind", f"{GROUP} has recovered"]
    assert TOKEN not in (tmp_path / "watcher.log").read_text()
