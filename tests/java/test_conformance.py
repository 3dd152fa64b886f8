"""The JVM client passes the cases in clients/conformance."""

import base64

from tests.java import clients
from tests.throttle.conformance import CASES, check


class JavaClient(clients.Program):
    def receive(self, now, record):
        self("receive", now, *([] if record is None else [base64.b64encode(record).decode()]))

    def offer(self, now, topic, priority, count):
        return self("offer", now, topic, priority, count)

    def tick(self, now):
        return [report.encode() for report in self("tick", now)]


def test_every_case(classes, subtests):
    with clients.start("Conformance", classes) as process:
        client = JavaClient(process)
        for name, case in CASES.items():
            with subtests.test(name):
                client("start", 0, case.get("mode", "enforce"))
                check(case, client)
