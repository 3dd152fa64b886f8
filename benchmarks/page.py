"""How long the page takes in Chromium with 10 groups and with 1,000, from `guardian watch` on real Kafka."""

import statistics

import click
import httpx

from benchmarks.watcher.large_cluster import LargeCluster
from tests.page.browser import chromium
from tests.services import kafka, processes
from tests.services.command import Guardian
from tests.services.ports import free_port
from tests.services.waiting import until

# Milliseconds from the start of navigation to the end of the first frame with a match of the selector.
_RECORD_PAINTS = """
window.painted = {};
new MutationObserver(() => {
  for (const selector of ["tbody .group-link", ".sparkline", ".heat path"]) {
    if (selector in painted || !document.querySelector(selector)) continue;
    painted[selector] = 0;
    setTimeout(() => (painted[selector] = performance.now()));
  }
}).observe(document, { childList: true, subtree: true });
"""
_SEARCH = """async () => {
  const started = performance.now(), input = document.querySelector("input");
  input.value = "group-0007";
  input.dispatchEvent(new Event("input"));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - started;
}"""


def visit(browser, url):
    """Milliseconds for each step of a visit with an empty cache."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.add_init_script(_RECORD_PAINTS)
        page = context.new_page()

        def painted(selector):
            return until(lambda: page.evaluate("selector => painted[selector]", selector), interval=0.2)

        page.goto(url)
        times = {"list": painted("tbody .group-link"), "trends": painted(".sparkline")}
        times["search"] = page.evaluate(_SEARCH)
        assert page.locator("tbody .group-link").all_inner_texts() == ["group-0007"]
        page.goto(f"{url}/?group=group-0007")
        return times | {"group": painted(".heat path")}


def groups_read(url):
    try:
        return httpx.get(f"{url}/api/v1/clusters", timeout=30).json()["clusters"][0]["groups"]
    except httpx.ConnectError:
        return None


@click.command()
@click.option("--visits", default=9, help="How many visits each figure is taken from.")
def main(visits):
    with kafka.start(java_options=("-Xmx2g",)) as cluster, chromium() as browser:
        large_cluster, baselines = LargeCluster(cluster), {}
        for groups in 10, 1000:
            large_cluster.grow_to(groups)
            with Guardian() as guardian, processes.scratch() as state:
                url = f"http://127.0.0.1:{(port := free_port())}"
                arguments = "watch", "-b", cluster.bootstrap, "--listen", str(port)
                watch = guardian.spawn(*arguments, env={"XDG_STATE_HOME": state})
                watch.wait_until(lambda url=url, groups=groups: groups_read(url) == groups)
                _, *runs = (visit(browser, url) for _ in range(visits + 1))  # The first warms Chromium up.
            for step in runs[0]:
                median = statistics.median(times := [run[step] for run in runs])
                ratio = median / baselines.setdefault(step, median)
                figures = f"median {median:4.0f} ms ({ratio:.1f}x), longest {max(times):4.0f} ms"
                print(f"{groups:5,} groups, {step:6}: {figures}", flush=True)


if __name__ == "__main__":
    main()
