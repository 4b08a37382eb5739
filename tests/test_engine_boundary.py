"""Only `engine.py` and `driver_jvm.py` may use APIs that Spark Connect or a serverless platform lacks."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXEMPT_PATHS = ("lib/wherefrom/runtime/spark/engine.py", "lib/wherefrom/runtime/spark/driver_jvm.py")
CLASSIC_ATTRIBUTES = {
    "sparkContext",
    "rdd",
    "persist",
    "unpersist",
    "cache",
    "checkpoint",
    "localCheckpoint",
    "clearCache",
}
CLASSIC_IMPORTS = {"SparkContext", "SparkFiles", "Broadcast", "RDD", "Accumulator", "py4j"}
PUBLIC_UNDERSCORE_NAMES = {"_asdict", "_replace", "_fields", "_make", "_dummy"}  # of named tuples and Spark ML's Params


def iter_violations(source):
    """Yield each classic-only name in `source`, and each private attribute that `source` does not define."""
    nodes = list(ast.walk(ast.parse(source)))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    allowed_names = {node.name for node in nodes if isinstance(node, ast.FunctionDef)} | PUBLIC_UNDERSCORE_NAMES
    allowed_names |= {node.attr for node in attributes if ast.unparse(node.value) == "self"}
    for node in attributes:
        if ast.unparse(node.value) in ("self", "cls", "functools", "os"):
            continue
        is_private = node.attr.startswith("_") and not node.attr.endswith("__")
        if node.attr in CLASSIC_ATTRIBUTES or (is_private and node.attr not in allowed_names):
            yield node.attr
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            imported_names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            yield from CLASSIC_IMPORTS & {name.split(".")[0] for name in imported_names}


@pytest.mark.parametrize(
    "source", ["spark.sparkContext", "f().rdd", "self.spark._jvm", "rows.cache()", "from py4j.protocol import X"]
)
def test_iter_violations_detects_classic_api(source):
    assert list(iter_violations(source))


def test_classic_api_is_used_only_in_exempt_modules():
    violations_by_path = {}
    for path in [*(ROOT / "lib").rglob("*.py"), *(ROOT / "jobs").rglob("*.py")]:
        relative_path = str(path.relative_to(ROOT))
        violations = list(iter_violations(path.read_text()))
        if violations and relative_path not in EXEMPT_PATHS:
            violations_by_path[relative_path] = violations
    assert violations_by_path == {}
