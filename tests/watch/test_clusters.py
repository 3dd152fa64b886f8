"""`clusters:`, and the password and TLS of the watcher's server."""

import contextlib
import json
import re
import shutil
import ssl

import httpx
import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from guardian.cli.main import cli
from guardian.errors import ConfigError
from guardian.service.config import Config
from guardian.service.service import Service
from tests.services import certificates, processes, programs
from tests.services.ports import free_port
from tests.services.waiting import until

SECRET = "s3cret: pässword"
EU = "clusters:\n  eu:\n    kafka: {bootstrap.servers: 'localhost:1'}\n"


def run(*arguments, **environment):
    return CliRunner().invoke(cli, list(map(str, arguments)), env=environment)


def test_each_cluster_has_its_own_login_and_one_that_is_down_affects_no_other(
    kafka, secured_kafka, behind, guardian, tmp_path
):
    group, topic = behind(7)
    secured_kafka.create_topic(name=topic)
    secured_kafka.produce(topic, [{"value": b"x"}] * 4)
    secured_kafka.commit(group, topic, {0: 1})
    rule = {"group": group, "topic": topic, "max_age": "1h"}
    login = secured_kafka.login()
    clusters = {
        "down": {"kafka": {"bootstrap.servers": f"127.0.0.1:{free_port()}"}, "protect": [rule]},
        "eu": {"kafka": kafka.settings, "protect": [rule]},
        "us": {"kafka": login | {"sasl.password": "${env:US}"}, "max_age": "9m", "partition_metrics": False},
    }
    settings = {"listen": 0, "interval": 0.2, "groups": group, "signal_prefix": kafka.unique("signals")}
    (path := tmp_path / "guardian.yaml").write_text(json.dumps(settings | {"clusters": clusters}))
    environment = {"US": login["sasl.password"], "GUARDIAN_KAFKA_SECURITY_PROTOCOL": "SSL"}
    process = guardian.spawn("watch", "-c", path, env=environment)
    process.wait_for_output("listening on")
    url = re.search(r"listening on (http://[\d.:]+)", process.output)[1]

    def get(path):
        return httpx.get(url + path, timeout=60)

    until(lambda: [each["up"] for each in get("/api/v1/clusters").json()["clusters"]] == [False, True, True])
    until(lambda: get("/api/v1/throttle?cluster=eu").json()["topics"])
    assert get("/api/v1/throttle?cluster=us").json()["topics"] == []
    for name, lag, max_age in ("eu", 7, 3600), ("us", 3, 540):
        [found] = json.loads(run("lag", "--watcher", url, "--cluster", name, "--json").stdout)["groups"]
        assert (found["lag"], found["max_age"]) == (lag, max_age)
    assert run("check", "--watcher", f"{url}/?group=x&cluster=eu", "--max-lag", 5).exit_code == 2
    assert "add --cluster with one of down, eu, us" in run("lag", "--watcher", url).output
    assert "the clusters are down, eu, us" in run("lag", "--watcher", url, "--cluster", "asia").output
    statuses = {
        "/healthz": 200,
        "/readyz": 200,
        "/readyz?cluster=us": 200,
        "/readyz?cluster=down": 503,
        "/": 200,
    }
    statuses |= {
        "/api/v1/groups?cluster=down": 503,
        "/api/v1/groups": 400,
        "/api/v1/events?cluster=down": 200,
    }
    assert {path: get(path).status_code for path in statuses} == statuses

    page = get("/metrics").text
    processes.run([programs.find("promtool"), "check", "metrics"], input=page)
    samples = [each for family in text_string_to_metric_families(page) for each in family.samples]

    def by_cluster(name):
        return {each.labels["cluster"]: each.value for each in samples if each.name == name}

    assert by_cluster("guardian_watcher_up") == {"down": 0, "eu": 1, "us": 1}
    assert by_cluster("kafka_consumergroup_lag_sum") == {"eu": 7, "us": 3}
    assert by_cluster("kafka_consumergroup_lag") == {"eu": 7}
    assert by_cluster("guardian_throttle_publishing").keys() == {"down", "eu"}
    shared = ("process_", "guardian_history_")
    assert all("cluster" in each.labels for each in samples if not each.name.startswith(shared))
    assert "Cluster us: reading 1 group" in process.output

    doctor = run("doctor", "watcher", "-c", path, "--cluster", "us", **environment)
    assert (doctor.exit_code, doctor.stdout.splitlines()[0]) == (0, "# Cluster us")
    assert "cannot be used with `clusters:`" in run("doctor", "watcher", "-c", path, "-b", "x:1").output


def test_the_keys_at_the_top_are_defaults():
    kafka = {"bootstrap.servers": "localhost:1"}
    own = {"kafka": kafka, "groups": "b", "exclude": "y", "max_age": {"b": 5}, "batch": "j", "window": None}
    top = {"groups": "a", "exclude": "x", "max_age": 9, "batch": "i", "window": 7}
    eu, us = Config.parse(top | {"clusters": {"eu": {"kafka": kafka}, "us": own}}).by_cluster().values()
    assert (eu.groups, eu.exclude.groups, eu.window) == (["a"], ["x"], 7)
    assert (us.groups, us.exclude.groups, us.window, us.batch) == (["b"], ["x", "y"], 7, ["i", "j"])
    assert [us.scope.limit(group, "t") for group in ("b", "c", "j")] == [5, 9, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EU + "    protct: []", "line 4: unknown key clusters.eu.protct; did you mean protect?"),
        (
            EU + "    protect: [{grup: a}]",
            "line 4: unknown key clusters.eu.protect[0].grup; did you mean group?",
        ),
        (EU + "    listen: 1", "line 4: unknown key clusters.eu.listen"),
        (EU + "kafka: {a.b: c}", "move `kafka:` from the top"),
        (EU + "  us: {}", "us needs `bootstrap.servers`"),
        (EU.replace("eu", "e u"), "'e u' cannot name a cluster"),
        (EU.replace("}", ", sasl.usernme: a}"), "clusters.eu: "),
        (EU.replace("}", ", sasl.password: '${env:NO_SUCH}'}"), "clusters.eu: sasl.password: the variable"),
        ("clusters: [eu]", "line 1: clusters: it should be a valid dictionary"),
        ("password: #s3cret", "line 1: password has no value"),
        (EU + "password: ''", "password is empty"),
        (EU + "password: ${WATCHER_PASSWORD}", "write ${env:NAME}"),
        (EU + "password: $WATCHER_PASSWORD", "write ${env:NAME}"),
        ("notify: [${env:URL}]", "put a value such as ${env:NAME} in quotes"),
        ("notify: ['json://s3cret' 'json://s3cret']", "not valid YAML: expected ',' or ']'"),
        ("password: [s3cret]", "line 1: password: it should be a valid string"),
        ("tls: {key: a}", "tls.cert is missing"),
        (EU + "tls: {cert: /no/such.pem}", "tls: cannot read /no/such.pem"),
        (EU + "tls: {cert: a, key: -----BEGIN s3cret}", "take the paths of files"),
        (EU + f"tls: {{cert: {__file__}}}", "must hold a PEM certificate"),
        ("notify: {'json://s3cret'}", "write a list of URLs"),
        ("notify: [{url: 'json://s3cret'}]", "it should be a valid string"),
        ("notify: {to: a, afer: 1m}", "did you mean after?"),
        ("notify: {to: a, link: 'https://me:s3cret@host'}", "with no password"),
        ("silence: [{group: a, until: 2027-03-01 08:00}]", "is not a time with a zone"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_quoted(tmp_path, text, message):
    (path := tmp_path / "guardian.yaml").write_text(text)
    with pytest.raises(ConfigError, match=re.escape(message)) as raised, Service(Config.load(path)):
        pass
    assert "s3cret" not in str(raised.value)


def test_a_password_and_tls_protect_all_but_the_probes_and_can_be_replaced(kafka, behind, tmp_path, caplog):
    group, _ = behind(4)
    old, new, served = folders = [tmp_path / name for name in ("old", "new", "served")]
    for folder in folders[:2]:
        folder.mkdir()
        certificates.write(folder)
    shutil.copytree(old, served)
    (served / "password").write_text(SECRET + "\n")
    settings = {
        "kafka": kafka.settings,
        "listen": "0",
        "groups": group,
        "password": f"${{dir:{served}:password}}",
    }
    settings["tls"] = {"cert": str(served / "broker.crt"), "key": str(served / "broker.key")}
    trust = ssl.create_default_context(cafile=old / "ca.pem")
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(Service(Config.parse(settings))).url
        http = stack.enter_context(httpx.Client(base_url=url, verify=trust, timeout=60))
        until(lambda: http.get("/readyz").status_code == http.get("/healthz").status_code == 200)
        for path in "/", "/metrics", "/api/v1/groups", "/api/v1/clusters", "/api/v1/events":
            refused = http.get(path)
            assert (refused.status_code, refused.headers["www-authenticate"][:5]) == (401, "Basic")
            assert http.get(path, auth=("anyone", "wrong")).status_code == 401
            assert http.get(path, auth=("anyone", SECRET)).status_code == 200
        for header in b"Basic", b"Basic a", b"Basic \xff", b"Bearer x":
            assert http.get("/", headers={"Authorization": header}).status_code == 401
        assert "cluster=" not in http.get("/metrics", auth=("", SECRET)).text

        def lag(password=SECRET, authority=old, address=url):
            variables = {"GUARDIAN_WATCHER_CA": f"{authority}/ca.pem", "GUARDIAN_WATCHER_PASSWORD": password}
            output = run("lag", "--watcher", address, **variables).output
            assert "s3cret" not in output
            return output

        assert group in lag()
        assert "needs a password; put it in GUARDIAN_WATCHER_PASSWORD" in lag("")
        assert "refused the password" in lag("s3cret")
        assert "certificate is not trusted" in lag(authority=new)
        assert "use https://" in lag(address=url.replace("https", "http"))
        assert "no user or password" in lag(address=url.replace("//", "//me:s3cret@"))
        assert "has no `clusters:`" in lag(address=f"{url}?cluster=eu")

        shutil.copy(new / "broker.crt", served)
        assert group in lag()  # The key does not fit yet.
        shutil.copy(new / "broker.key", served)
        (served / "password").write_text("another")
        assert group in lag("another", new)
    assert "s3cret" not in caplog.text
