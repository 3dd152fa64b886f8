"""Reads the cases in clients/conformance, for the runner of each client."""

import json
from pathlib import Path

from guardian.wire.signals import Demand

FOLDER = Path(__file__).parents[2] / "clients/conformance"
CASES = {
    f"{path.stem}: {case['name']}": case
    for path in sorted(FOLDER.glob("*.json"))
    for case in json.loads(path.read_bytes())
}


def record(step):
    """The value of the record that a step receives."""
    if "budget" in step:
        return json.dumps(step["budget"], ensure_ascii=False).encode()
    if "hex" in step:
        return bytes.fromhex(step["hex"])
    return None if step["text"] is None else step["text"].encode().ljust(step.get("pad_to", 0))


def check(case, client):
    """`client` has `receive`, `offer` and `tick`. The last returns encoded reports."""
    for step in case["steps"]:
        if "offer" in step:
            where = step.get("topic", "orders"), step.get("priority", "normal")
            assert client.offer(step["at"], *where, step["offer"]) == step["admitted"], step
        elif "tick" in step:
            reports = sorted(map(_compared, client.tick(step["at"])), key=lambda report: report["topic"])
            assert reports == step.get("demand", reports), step
        else:
            client.receive(step["at"], record(step))


def _compared(report):
    counts = {"__all__": {"admitted", "refused", "would_refuse"}}
    fields = {"topic": True, "mode": True, "seconds": True, "priorities": counts}
    compared = Demand.decode(report).model_dump(include=fields)
    return compared | {"seconds": round(compared["seconds"], 6)}
