import ast

import guardian
from tests.apps.system import ROOT


def test_the_applications_use_the_public_api_alone():
    used, private = set(), set()
    for path in (ROOT / "consumers").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.ImportFrom(module=module, names=names) if module:
                    used |= {f"{module}.{alias.name}" for alias in names}
                case ast.Import(names=names):
                    used |= {alias.name for alias in names}
                case ast.Attribute(value=owner, attr=name) if name.startswith("_") and not name.endswith(
                    "__"
                ):
                    private.add(ast.unparse(owner))
    ours = {name for name in used if name.partition(".")[0] in ("guardian", "tests", "confluent_kafka")}
    assert "guardian.App" in ours
    assert ours <= {f"guardian.{name}" for name in guardian.__all__}
    assert private <= {"self"}
