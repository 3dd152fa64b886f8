"""The page in a real Chromium, against the real server and history. Only Kafka's readings are made up."""

import re
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx
import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from guardian.service.web import serving
from tests.page.browser import chromium
from tests.page.scene import Scene, group, throttled, watching

HOSTILE = '"><img src=x onerror=alert(1)></script>&group=billing#?*'
GAP = range(-500, -400)  # No watcher ran then.
UNREAD = range(-300, -200)  # The lag of billing was unknown then.
WAIT = 60_000


def eu_groups(seconds):
    lag = None if int(seconds) in UNREAD else 1000 + int(min(seconds, 0))
    verdict = "falling_behind" if seconds > -100 else "healthy"
    diagnosis = "orders: 200/s come in and 100/s go out."
    stalled = group("search", "stalled", [1, 900, None], topic="products", client="indexer")
    stalled.topics[0].partitions[1].stalled_for = 90
    return [
        group(
            "billing",
            verdict,
            [lag, lag],
            rates=(200, 100),
            max_age=30,
            time_to_max_age=40,
            evidence=diagnosis,
        ),
        stalled,
        group("unread", "unknown", [None], topic="audit"),
        group("nightly", "no_members", [0], topic="audit"),
        group(HOSTILE, "rewound", topic="__proto__", client=HOSTILE + "\u202e", evidence=HOSTILE),
        *(group(f"quiet-{number:02}", topic="logs") for number in range(55)),
    ]


def eu_topics(_):
    producers = {"checkout": (90, 110), HOSTILE: (10, 0)}
    return throttled("orders", "billing", 100, producers, reason=f"of {HOSTILE}", uncontrolled=25)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=WAIT)
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def scenes():
    return {"eu": Scene(eu_groups, eu_topics), "us": Scene(lambda _: [group("billing", lags=[7])])}


@pytest.fixture(scope="module")
def url(scenes, tmp_path_factory):
    past = [seconds for seconds in range(-600, 0, 10) if seconds not in GAP]
    silence = [{"group": "search", "until": "2099-01-01T00:00Z", "reason": "reindexing"}]
    with watching(scenes, tmp_path_factory.mktemp("page"), past, batch=["nightly"], silence=silence) as url:
        yield url


@pytest.fixture
def page(browser):
    """Fails the test on an exception, a breach of the policy, or a request that does not only read from here."""
    faults = []

    def check(request):
        if request.method != "GET" or urlsplit(request.url).hostname != "127.0.0.1":
            faults.append(request)

    with browser.new_context(viewport={"width": 1280, "height": 1000}, timezone_id="Asia/Kolkata") as context:
        context.set_default_timeout(WAIT)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on(
            "console", lambda message: "Content Security Policy" in message.text and faults.append(message)
        )
        page.on("request", check)
        yield page
    assert faults == []


def query(page):
    return dict(parse_qsl(page.evaluate("location.search")[1:]))


def names(page):
    return page.locator("tbody .group-link")


def test_the_list_is_worst_first_and_is_searched_and_opened_by_keyboard(page, url):
    page.goto(f"{url}/?cluster=eu")
    expect(names(page)).to_have_count(50)
    assert names(page).all_inner_texts()[:5] == ["search", "billing", HOSTILE, "unread", "quiet-00"]
    search, billing, _, unread = page.locator("tbody tr").all()[:4]
    expect(search).to_contain_text("reindexing")
    expect(billing).to_contain_text(
        re.compile("falling behind.*max_age in 40s.*throttled to 100/s.*200/s come in")
    )
    expect(unread.locator(".number")).to_have_text(["\u2013"] * 4)
    page.get_by_role("link", name="Next").click()
    expect(page.locator("tbody tr").last).to_contain_text("nightlybatch job")  # Nothing waits for it.

    page.keyboard.type("/INDEX*R")
    expect(names(page)).to_have_text(["search"])
    assert query(page) == {"cluster": "eu", "q": "INDEX*R"}
    page.keyboard.press("ArrowDown")
    with page.expect_response("**/api/v1/groups?*"):  # The focus outlasts an update.
        pass
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("search")
    assert query(page) == {"group": "search", "cluster": "eu"}
    expect(page.locator(".cell b")).to_have_text(["1", "900", "?"])
    expect(page.locator(".partitions tbody tr").first).to_contain_text("1stalled 1m30s")
    expect(page.locator(".members tbody td")).to_have_text(["indexer", "10.0.0.7", "3", *["\u2013"] * 3])
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("INDEX*R")


def test_a_link_to_a_range_shows_history_from_before_a_restart_with_its_gaps(page, url, scenes):
    start = int(scenes["eu"].began) - 620
    page.goto(f"{url}/?group=billing&cluster=eu&from={start}&to={start + 600}")
    lag = page.locator(".series.lag .line")
    expect(lag).to_have_attribute("d", re.compile("^(M[^M]+){3}$"))
    assert max(float(y) for y in re.findall(r" ([\d.]+)", lag.get_attribute("d"))) < 70  # 99 would be 0.
    expect(page.locator(".series.in .line")).to_have_attribute("d", re.compile("^(M[^M]+){3}$"))
    expect(page.locator(".events li", has_text="Falling behind")).to_have_count(1)
    expect(page.locator(".marks [title=verdict]")).to_have_count(1)
    expect(page.locator(".stretch").last).to_have_text("falling behind")
    expect(page.locator(".heat path").first).to_be_visible()
    expect(page.locator(".forecast")).to_have_count(0)
    assert time.strftime("%H:%M:%S", time.gmtime(start + 19800)) in page.locator(".span").inner_text()

    page.locator(".timeline").focus()
    for key in "Home", *["PageDown"] * 3:
        page.keyboard.press(key)
    expect(page.locator("output")).to_be_visible()
    expect(page.locator(".key.lag")).to_have_text("\u2013")  # The cursor is in the gap.
    for key in "Shift+PageDown", "Enter":
        page.keyboard.press(key)
    zoomed = query(page)
    assert (int(zoomed["from"]), int(zoomed["to"])) == pytest.approx((start + 180, start + 240), rel=0, abs=1)

    box = page.locator(".timeline").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.9, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.3, box["y"] + 100)
    page.mouse.up()
    assert int(query(page)["from"]) == pytest.approx(start + 198, rel=0, abs=2)

    page.get_by_role("link", name="7d").click()
    assert query(page) == {"group": "billing", "cluster": "eu", "range": "7d"}
    expect(page.locator(".lag .forecast, .age .forecast")).to_have_count(2)
    page.get_by_role("button", name="Link to this range").click()
    assert int(query(page)["to"]) - int(query(page)["from"]) == pytest.approx(7 * 86400, abs=1)


def test_names_stay_text_in_every_view_and_fit_a_phone(page, url):
    page.set_viewport_size({"width": 360, "height": 740})

    def check(selector, text):
        expect(page.locator(selector).filter(has_text=text).first).to_be_visible()
        assert page.locator("img, script").count() == 2  # The logo and main.js.
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.goto(url)
    check(".about p", HOSTILE)
    page.get_by_role("link", name=HOSTILE).click()
    assert query(page) == {"group": HOSTILE, "cluster": "eu"}
    check("h1", HOSTILE)
    check(".members td", HOSTILE + "\\u202e")
    page.get_by_role("link", name="24h").click()
    check(".events li", HOSTILE)

    page.get_by_role("link", name="Throttle", exact=True).click()
    check(".reasons", f"For billing: 100/s, as of {HOSTILE}.")
    check("td", HOSTILE)
    check(".banner", "25/s are not held back")
    expect(page.locator("tbody tr").first.locator(".number")).to_have_text(["200", "100", "90", "110"])
    expect(page.locator(".series.budget .line")).to_have_attribute("d", re.compile("^M"))
    page.get_by_role("link", name="Events").click()
    check(".events .group-link", HOSTILE)

    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>markup</b>'")


def test_stale_readings_look_stale_and_leave_other_clusters_live(page, url, scenes, monkeypatch):
    page.clock.set_system_time(time.time() + 7200)  # Staleness goes by the watcher's clock.
    page.goto(f"{url}/?q=billing+orders")
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator("tbody .about > .tag:not(.budget)")).to_have_text(["eu", "us"])

    monkeypatch.setattr(scenes["us"], "failure", "no broker answers")
    expect(
        page.locator(".banner.bad", has_text=re.compile(r"cluster us are \w+ old: no broker answers"))
    ).to_be_visible()
    expect(page.locator("tr.stale")).to_have_text([re.compile("stalebillingus")])
    expect(page.get_by_role("status")).to_have_text("1 cluster stale")

    monkeypatch.setattr(scenes["us"], "late", 600)
    monkeypatch.setattr(scenes["us"], "failure", None)
    expect(
        page.locator(
            ".banner.bad", has_text=re.compile(r"us are \d+m.* old: the watcher has no newer sample")
        )
    ).to_be_visible()
    monkeypatch.undo()
    page.get_by_label("Cluster").select_option("us")
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(names(page)).to_have_count(1)

    page.route("**/api/v1/groups?*", lambda route: route.fulfill(status=502, json={"error": {"code": 502}}))
    expect(page.locator("tr.stale")).to_have_count(1)  # A gateway's JSON is not the watcher's.
    expect(page.locator(".banner.bad")).to_contain_text("status 502")
    page.unroute_all()
    page.context.set_offline(True)
    expect(page.locator(".banner.bad")).to_contain_text("the watcher does not answer")


def test_a_wrong_link_says_what_is_wrong(page, url):
    page.goto(url)
    for parameters, message in [
        ({"cluster": "mars"}, "none named mars"),
        ({"group": "billing"}, "On which cluster?"),
        ({"group": "bill*", "cluster": "eu"}, "no current reading of this group"),
        ({"group": "billing", "cluster": "eu", "from": 1.8e12, "to": 1.9e12}, "seconds since the epoch"),
        ({"view": "events", "range": "constructor"}, "range must be one of"),
        ({"q": "([", "sort": "__proto__", "page": -3}, "No group matches"),
    ]:
        script = "query => { history.pushState(null, '', query); dispatchEvent(new Event('popstate')) }"
        page.evaluate(script, f"?{urlencode(parameters)}")
        expect(page.locator("main")).to_contain_text(message)


def test_one_cluster_behind_a_path_prefix_and_a_password(page, tmp_path):
    scenes = {None: Scene(lambda _: [group("billing")])}
    with watching(scenes, tmp_path, password="open-sesame") as url, httpx.Client(timeout=60) as client:

        def forward(request):
            headers = {"Authorization": request.headers.get("Authorization", "")}
            answer = client.get(f"{url}/{request.path_params['rest']}?{request.url.query}", headers=headers)
            kept = "Content-Type", "Content-Security-Policy", "WWW-Authenticate"
            return Response(
                answer.content,
                answer.status_code,
                {n: answer.headers[n] for n in kept if n in answer.headers},
            )

        with serving(Starlette(routes=[Route("/tools/lag/{rest:path}", forward)]), "127.0.0.1", 0) as proxy:
            page.goto(proxy.replace("//", "//anyone:open-sesame@") + "/tools/lag/")
            names(page).click()
            expect(page.locator(".cell b")).to_have_text(["10", "20"])
            assert page.evaluate("location.pathname + location.search") == "/tools/lag/?group=billing"
            expect(page.get_by_label("Cluster")).to_have_count(0)

            light = page.locator("html").evaluate(colour := "root => getComputedStyle(root).backgroundColor")
            page.get_by_label("Light or dark").click()
            assert page.locator("html").evaluate(colour) != light
            page.close()
