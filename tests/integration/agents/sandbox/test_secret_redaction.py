"""A project viewer cannot read an agent's secrets in any output of its code."""

import duckdb

from runs.models import Artifact
from runs.services import files
from tests.support.clients import make_node
from tests.support.scenarios.deletion import find_tables_containing

PASSWORD = 'zqleak"p\\w-zqleak'
TABLE_LIBRARIES = {"requirements.txt": "pandas\npyarrow\nmatplotlib\npolars"}
PREAMBLE = "import json, os\nSECRET = os.environ['PASSWORD']\n"


def run_nodes(tenant, code, *nodes, **options):
    agent = tenant.create_workflow(PREAMBLE + code, *nodes, **options)
    tenant.set_secret(agent, "PASSWORD", PASSWORD)
    return tenant.owner.start_run(agent).wait_until_ended(280)


def read_artifacts(run):
    return {artifact.name: files.read_file(artifact) for artifact in Artifact.objects.filter(run=run.id)}


def test_escaped_secrets_and_bytes_are_redacted_in_outputs_files_and_reason(tenant):
    code = """
def save(node):
    node.write("config.json", json.dumps({"password": SECRET}))
    print(repr(SECRET))
    return {"raw": SECRET.encode(), "large": [SECRET] * 20000}
def fail(node):
    raise ValueError({"password": SECRET})
"""
    run = run_nodes(tenant, code, make_node("save", "raw", "large"), make_node("fail", raw="save.raw"))
    contents = read_artifacts(run)
    assert "ValueError: {'password': '***'}" in run.reason
    assert contents["config.json"] == b'{"password": "***"}'
    assert b"***" in contents.values()
    assert b"zqleak" not in b"".join(contents.values())
    assert find_tables_containing("zqleak") == set()


def test_binary_file_containing_secret_fails_node_and_is_not_saved(tenant):
    run = run_nodes(tenant, "def save(node): node.write('a.bin', b'\\xff' + SECRET.encode())", make_node("save"))
    assert run.status == "failed"
    assert "The file a.bin contains one of the agent's secrets" in run.reason
    assert read_artifacts(run) == {}


def test_tables_and_arrays_are_redacted_or_rejected(tenant, tmp_path):
    code = """
import numpy, pandas, polars, pyarrow
def save(node):
    columns = {"text": ["plain", f"a {SECRET}"], "nested": [["x"], [SECRET]], "count": [1, 2]}
    tables = {"pandas": pandas.DataFrame(columns), "polars": polars.DataFrame(columns), "arrow": pyarrow.table(columns)}
    return {**tables, "array": numpy.array(["plain", SECRET]), "series": pandas.Series([SECRET], name="s")}
def index(node):
    assert node.inputs["array"].tolist() == ["plain", "***"]
    return {"table": pandas.DataFrame({"a": [1]}, index=[SECRET])}
"""
    nodes = make_node("save", "pandas", "polars", "arrow", "array", "series"), make_node("index", array="save.array")
    run = run_nodes(tenant, code, *nodes, extra_files=TABLE_LIBRARIES)
    assert "secrets in its column names, index, categories or metadata" in run.reason
    rows = {}
    for name, content in read_artifacts(run).items():
        if name.endswith(".parquet"):
            path = tmp_path / "table.parquet"
            path.write_bytes(content)
            rows[name.split(".")[1]] = duckdb.read_parquet(str(path)).select("#1").fetchall()
    expected = [("plain",), ("a ***",)]
    assert rows == {"pandas": expected, "polars": expected, "arrow": expected, "pandas-series": [("***",)]}
    assert find_tables_containing("zqleak") == set()
