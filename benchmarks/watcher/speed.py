"""Time `guardian lag` on 100,000 committed offsets, against Kafka's tool and kafkatop.

Then measure `guardian watch` on the same cluster, and repeat both with ten times the groups.
"""

import json
import re
import signal
import statistics
import subprocess
import sys
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from urllib.request import urlopen

import click
import psutil

from benchmarks.watcher.large_cluster import LargeCluster
from guardian.wire.signals import SignalTopics
from tests.services import jvm, kafka, processes, programs
from tests.services.ports import free_port, listening

KAFKATOP = "kafkatop==1.16"
TOOL = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
# A small process in between, because a child's peak memory starts at its parent's.
STOPWATCH = """
import resource, subprocess, sys, tempfile, time
with tempfile.TemporaryFile() as output:
    began = time.monotonic()
    subprocess.run(sys.argv[1:], stdout=output, stderr=subprocess.DEVNULL, check=True)
    print(time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
    output.seek(0)
    sys.stdout.buffer.write(output.read())
"""


def install(package, folder):
    """Install into a clean environment. In the tests' one, Guardian would also import Hypothesis, through kio."""
    processes.run([sys.executable, "-m", "venv", folder])
    processes.run([folder / "bin/pip", "install", "--quiet", package])


def timed(command):
    """Seconds, peak megabytes, and output."""
    result = subprocess.run(
        [sys.executable, "-S", "-c", STOPWATCH, *command], capture_output=True, check=True
    )
    took, kilobytes = map(float, result.stderr.splitlines()[-1].split())
    return took, kilobytes / 1024, result.stdout


def time_commands(large_cluster, commands, repeats):
    """Interleaved runs, after one of Guardian's to warm the broker. Returns medians by name."""
    runs = {name: [] for name in commands}
    timed(commands["guardian"])
    for repeat in range(repeats):
        for name, command in commands.items():
            if name != "kafka" or not repeat:  # Kafka's tool is far slower, so one run is enough.
                took, memory, output = timed(command)
                runs[name].append((took, memory, check_output(name, output, large_cluster)))
    for name, results in runs.items():
        times, memories, exact = zip(*results, strict=True)
        ages = f", exact ages for the {min(exact)} worst groups" if name == "guardian" else ""
        print(
            f"  {name}: {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f}), "
            f"{statistics.median(memories):.0f} MB{ages}"
        )
    return {name: list(map(statistics.median, zip(*results, strict=True))) for name, results in runs.items()}


def check_output(name, output, large_cluster):
    """Make sure that the run read everything, and count the leading groups that have an exact age."""
    if name == "kafka":
        assert (
            sum(int(row.split()[5]) for row in output.splitlines() if row.startswith(b"group-"))
            == large_cluster.lag
        )
    elif name == "kafkatop":
        assert all(group.encode() in output for group in list(large_cluster.offsets)[::50])
    else:
        groups = json.loads(output)["groups"]
        assert sum(group["lag"] for group in groups) == large_cluster.lag
        exact = [group["age"] is not None and not group["age_estimated"] for group in groups]
        return [*exact, False].index(False)
    return 0


def print_result(result, target, met):
    print(f"{result} (target: {target}): {'met' if met else 'MISSED'}")


def compare(results):
    (ours, _, exact), (without_ages, _, _) = results["guardian"], results["guardian, ages off"]
    tool, top = results["kafka"][0] / ours, results["kafkatop"][0] / without_ages
    print_result(
        f"{tool:.1f}x the speed of Kafka's tool", "4x, with 20 exact ages", tool >= 4 and exact >= 20
    )
    print_result(f"With ages off, {top:.2f}x that of kafkatop", "1.3x", top >= 1.3)


def scrape(port):
    began = time.monotonic()
    with urlopen(f"http://127.0.0.1:{port}/metrics", timeout=60) as response:
        page = response.read()
    return time.monotonic() - began, page


def metric_value(page, name):
    return float(re.search(rb"^%b (.+)" % name.encode(), page, re.MULTILINE)[1])


def measure_service(guardian, large_cluster, seconds, period):
    """Every offset moves once a `period`, and /metrics is scraped twice a period.

    Returns the peak megabytes of each eighth of the run, the share of a core, and a sample's seconds.
    """
    cluster, port = large_cluster.cluster, free_port()
    group, offsets = next(iter(large_cluster.offsets.items()))
    protect = [{"group": group, "topic": next(iter(offsets))[0], "max_age": "1h"}]
    with processes.scratch() as folder:
        config = folder / "guardian.yaml"
        history = {"path": str(folder / "history.db")}
        config.write_text(
            json.dumps({"kafka": cluster.settings, "listen": port, "protect": protect, "history": history})
        )
        with processes.spawn([guardian, "watch", "-c", config]) as watcher:
            watcher.wait_until(
                lambda: listening(port) and metric_value(scrape(port)[1], "guardian_watcher_up")
            )
            started = time.time()
            process, memory, scrapes = psutil.Process(watcher.pid), [], []
            durations, samples = [], -metric_value(scrape(port)[1], "guardian_watcher_samples_total")
            with large_cluster.advancing(period):
                began, cpu = time.monotonic(), sum(process.cpu_times()[:2])
                while time.monotonic() < began + seconds:
                    memory.append(process.memory_info().rss / 2**20)
                    if time.monotonic() >= began + period / 2 * (len(scrapes) + 1):
                        took, page = scrape(port)
                        scrapes.append(took)
                        assert metric_value(page, "guardian_watcher_up"), "a scrape had no readings"
                        assert metric_value(page, "guardian_history_ok"), "the history was not written"
                        durations.append(metric_value(page, "guardian_watcher_sample_duration_seconds"))
                    time.sleep(0.25)
                cpu, seconds = sum(process.cpu_times()[:2]) - cpu, time.monotonic() - began
            samples += metric_value(scrape(port)[1], "guardian_watcher_samples_total")
            written = [
                record.timestamp()[1] / 1000 for record in cluster.read(SignalTopics.with_prefix().budgets)
            ]
            broker = cluster.nodes[0].process
            broker.send_signal(signal.SIGSTOP)
            frozen = max(scrape(port)[0] for _ in range(3))
            broker.send_signal(signal.SIGCONT)

    size = len(memory) // 8
    peaks = [max(memory[at * size : (at + 1) * size]) for at in range(8)]
    print("  peak MB in each eighth:", *(f"{peak:.0f}" for peak in peaks))
    print(
        f"  {cpu / seconds:.0%} of a core; a sample every {seconds / samples:.1f} s, "
        f"which took {statistics.median(durations):.1f} s"
    )
    print(
        f"  /metrics: {page.count(b'}'):,} series in {statistics.median(scrapes):.2f} s "
        f"(at most {max(scrapes):.2f}); with the broker frozen, at most {frozen:.2f} s"
    )
    gaps = [later - earlier for earlier, later in pairwise(written) if earlier > started]
    print(
        f"  a protected group's budgets: every {statistics.median(gaps):.2f} s, at most {max(gaps):.2f} s apart"
    )
    return peaks, cpu / seconds, statistics.median(durations)


def print_service(guardian, large_cluster, seconds):
    print("The service with its history, while every offset moves")
    peaks, cpu, sample = measure_service(guardian, large_cluster, seconds, period=10)
    print_result(f"{cpu:.0%} of a core", "at most 45%", cpu <= 0.45)
    print_result(f"At most {max(peaks):.0f} MB", "at most 300", max(peaks) <= 300)
    return peaks, sample


def print_scaling(what, small, large):
    slower, bigger = (large[index] / small[index] for index in (0, 1))
    result = f"With ten times the groups, {what} takes {slower:.1f}x the time and {bigger:.1f}x the memory"
    print_result(result, "at most 12x", max(slower, bigger) <= 12)


@click.command(help=__doc__)
@click.option("--repeats", default=3, type=click.IntRange(1), show_default=True, help="Runs of each command.")
@click.option(
    "--seconds", default=1800, show_default=True, help="How long the service runs; 0 for not at all."
)
def main(repeats, seconds):
    kafkatop = programs.cached(KAFKATOP.replace("==", "-"), partial(install, KAFKATOP)) / "bin/kafkatop"
    with processes.scratch() as folder, kafka.start(java_options=("-Xmx3g",)) as cluster:
        install(Path(__file__).parents[2], folder)
        guardian = folder / "bin/guardian"
        address = cluster.bootstrap
        lag = [guardian, "lag", "-b", address, "--window", "0", "--json"]
        describe = "--bootstrap-server", address, "--describe", "--all-groups"
        commands = {
            "guardian": lag,
            "guardian, ages off": [*lag, "--age-budget", "0"],
            "kafkatop": [kafkatop, "--kafka-broker", address, "--summary-json", "--all"],
            "kafka": jvm.kafka_command(TOOL, *describe, options=("-Xmx512m",)),
        }
        large_cluster = LargeCluster(cluster)
        large_cluster.grow_to(1000)
        large_cluster.join()
        print("1,000 groups with a member each")
        compare(small := time_commands(large_cluster, commands, repeats))
        if seconds:
            peaks, sample = print_service(guardian, large_cluster, seconds)
            rise = max(peaks[4:]) / max(peaks[:4]) - 1
            print_result(f"{rise:+.1%} from the first half to the second", "flat, within 3%", rise < 0.03)

        large_cluster.grow_to(10_000)
        large_cluster.join()
        print("10,000 groups with a member each")
        ours = {name: command for name, command in commands.items() if name.startswith("guardian")}
        for name, large in time_commands(large_cluster, ours, repeats).items():
            print_scaling(name, small[name], large)
        if seconds:
            print("The service for the first eighth of that time, with as many commits a second")
            large_peaks, _, large_sample = measure_service(guardian, large_cluster, seconds / 8, period=100)
            print_scaling("the service", (sample, peaks[0]), (large_sample, max(large_peaks)))


if __name__ == "__main__":
    main()
