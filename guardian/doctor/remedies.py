"""The commands of Kafka's own tools that fix the findings."""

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
    return list(dict.fromkeys(shlex.join([tool, *cluster, *arguments]) for tool, *arguments in lines))


def _topics(findings: Sequence[Finding]) -> Iterator[list[str]]:
    for finding in findings:
        name, config = finding.need.name, finding.need.config or {}
        if finding.create:
            options = ["--partitions", "1"] if config else []
            options += [part for key, value in config.items() for part in ("--config", f"{key}={value}")]
            yield ["kafka-topics.sh", "--create", "--if-not-exists", "--topic", name, *options]
        if changes := ",".join(f"{key}={config[key]}" for key in finding.configure):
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
    if need.matches is None or need.name == "*":
        return [("literal", need.kind, need.name)]
    if need.prefix:
        return [("prefixed", need.kind, need.prefix)]
    return [("literal", need.kind, name) for name in need.matches]
