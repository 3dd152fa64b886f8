"""The commands of Kafka's own tools that fix the findings."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from guardian.doctor.findings import Finding
from guardian.doctor.needs import Need
from guardian.kafka.settings import Settings
from guardian.kafka.validation import addresses

UNKNOWN_PRINCIPAL = "User:NAME"

_Target = tuple[str, str, str]  # The type of pattern, the kind of resource, and its name.


def principal(kafka: Settings) -> str:
    """The principal of these settings. It is unknown for a token or certificate, whose name the broker maps."""
    protocol = str(kafka.get("security.protocol", "PLAINTEXT")).upper()
    if protocol == "PLAINTEXT":
        return "User:ANONYMOUS"
    by_password = protocol != "SSL" and re.match("PLAIN|SCRAM", str(kafka.get("sasl.mechanism")))
    return f"User:{kafka['sasl.username']}" if by_password else UNKNOWN_PRINCIPAL


def commands(findings: Sequence[Finding], kafka: Settings, grantee: str) -> list[str]:
    cluster = ["--bootstrap-server", ",".join(addresses(kafka)), "--command-config", "admin.properties"]
    lines = [*_topics(findings), *_grants([finding.need for finding in findings if finding.grant], grantee)]
    tools = (shlex.join([tool, *cluster, *arguments]) for tool, *arguments in lines)
    return list(dict.fromkeys([*_reassignment(findings, cluster), *tools]))


def _reassignment(findings: Sequence[Finding], cluster: Sequence[str]) -> Iterator[str]:
    """Kafka's tool adds replicas only from a file."""
    wanted = {(each.need.name, n): ids for each in findings for n, ids in each.reassign.items()}
    if partitions := [{"topic": name, "partition": n, "replicas": ids} for (name, n), ids in wanted.items()]:
        yield f"echo {shlex.quote(json.dumps({'version': 1, 'partitions': partitions}))} > replicas.json"
        options = "--execute", "--additional", "--reassignment-json-file", "replicas.json"
        yield shlex.join(["kafka-reassign-partitions.sh", *cluster, *options])


def _topics(findings: Sequence[Finding]) -> Iterator[list[str]]:
    for finding in findings:
        name = finding.need.name
        if finding.create:
            options = finding.layout.options() if finding.layout else []
            yield ["kafka-topics.sh", "--create", "--if-not-exists", "--topic", name, *options]
        if changes := ",".join(f"{key}={value}" for key, value in finding.configure.items()):
            yield ["kafka-configs.sh", "--alter", "--topic", name, "--add-config", changes]


def _grants(needs: Sequence[Need], grantee: str) -> Iterator[list[str]]:
    """A command grants all its operations on all its resources, so only resources with equal rights share one."""
    rights: defaultdict[_Target, set[str]] = defaultdict(set)
    for need in needs:
        for target in _targets(need):
            rights[target].add(need.right)
    shared: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for (pattern, kind, name), granted in rights.items():
        shared[pattern, *sorted(granted)] += f"--{kind}", name
    for (pattern, *operations), resources in shared.items():
        flags = [part for operation in operations for part in ("--operation", operation)]
        prefixed = ["--resource-pattern-type", pattern] if pattern != "literal" else []
        yield ["kafka-acls.sh", "--add", "--allow-principal", grantee, *flags, *prefixed, *resources]


def _targets(need: Need) -> list[_Target]:
    """An ACL takes a name, a prefix or `*`. Any other pattern is granted by name, and never more widely."""
    if need.prefix:
        return [("prefixed", need.kind, need.prefix)]
    if need.matches is None or need.name == "*":
        return [("literal", need.kind, need.name)]
    return [("literal", need.kind, name) for name in need.matches]
