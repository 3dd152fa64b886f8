import re
import sys
from pathlib import Path

from tests.services import processes

PAGE = Path(__file__).parents[2] / "docs" / "producing.md"
POST = """
if "FastAPI" in globals():
    from fastapi.testclient import TestClient
    assert TestClient(app).post("/orders/7").status_code == 200
if "Flask" in globals():
    assert app.test_client().post("/orders").status_code == 200
"""


def test_the_examples_run_and_write_their_records(kafka, budgets, topic):
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        code = re.sub('"(orders|telemetry)"', repr(topic), example.replace("localhost:9092", kafka.bootstrap))
        assert "Traceback" not in processes.run([sys.executable, "-c", code + POST]).stderr
    written = [record.value() for record in kafka.read(topic)]
    assert written == [b"paid", b"viewed", b"paid", b"21.5", b"placed", b"placed"]
