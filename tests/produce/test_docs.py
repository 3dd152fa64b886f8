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
    page = re.sub(
        '"(orders|telemetry)"', repr(topic), PAGE.read_text().replace("localhost:9092", kafka.bootstrap)
    )
    examples = [code + POST for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL)]
    script = f"for example in {examples}: exec(example, dict(__name__=__name__))"
    assert "Traceback" not in processes.run([sys.executable, "-c", script]).stderr
    written = [record.value() for record in kafka.read(topic)]
    assert written == [b"paid", b"viewed", b"paid", b"21.5", b"placed", b"placed"]
