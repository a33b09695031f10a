"""Run traces, score gates, exports and the status report."""

import json

import pytest

from runs.reports.markdown_report import build_report
from tests.support.clients import make_node
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.scenarios.reports import NODES
from tests.support.terminal import Shell

NODE_A_CODE = "def a(node): return {'out': node.params['n']}\n"
CATCH_TOOL_ERROR = "try: node.call('raise_error')\n  except Exception: return {'out': node.inputs['x']}"


def get_failed_gates(run):
    score_report = run.api.request_json(f"{run.path}score/")
    failed_names = [gate["gate"] for gate in score_report["gates"] if not gate["passed"]]
    assert score_report["score"] == (not failed_names)
    assert len(score_report["gates"]) == 6
    assert all(gate["evidence"] for gate in score_report["gates"])
    return failed_names


@pytest.mark.parametrize(
    ("body", "expected_gates"),
    [
        ("return {'out': node.inputs['x']}", []),
        ("raise ValueError", ["execution_completed", "all_nodes_ran", "result_traceable"]),
        ("return {'out': node.inputs['x'] + node.inputs.get('typo', 0)}", ["inputs_resolved"]),
        ("return {'out': {'deep': [node.inputs['x'] * float('nan')]}}", ["outputs_valid"]),
        ("return {'other': node.inputs['x']}", ["execution_completed", "outputs_valid", "result_traceable"]),
        (CATCH_TOOL_ERROR, ["tools_succeeded"]),
        ("return {'out': 1.5, 'data': 'planets'}", ["result_traceable"]),
        ("return {'out': open('data/%s.csv' % 'planets').read()}", []),
    ],
)
def test_each_gate_detects_its_failure_mode(tenant, body, expected_gates):
    code = f"{NODE_A_CODE}def b(node):\n  {body}"
    data = {"data/planets.csv": "au"}
    run = tenant.owner.start_run(
        tenant.create_workflow(code, *NODES, result="b.out", extra_files=data)
    ).wait_until_ended()
    assert get_failed_gates(run) == expected_gates


def test_unselected_node_fails_only_all_nodes_ran_gate(tenant):
    workflow = tenant.create_workflow(f"{NODE_A_CODE}def b(node): pass", NODES[0], make_node("b"), result="a.out")
    assert get_failed_gates(tenant.owner.start_run(workflow, only=["a"]).wait_until_ended()) == ["all_nodes_ran"]


def test_export_is_complete_and_report_is_derived_from_trace(tenant, shell, mock_server):
    url = mock_server.add_page(b"Fact.", Content_Type="text/plain")
    delegate = tenant.create_agent(Reply("Helped."))
    replies = (
        call_tool("fetch_url", url=url),
        call_tool("delegate", agent=delegate, task="Help."),
        call_tool("artifact_write", name="a.md", content="A"),
    )
    run = tenant.run_agent(
        *replies, Reply("``` | <b>Done.</b>"), goal=url, delegates=[delegate], files={"in.txt": b"x"}
    )
    shell("export", run.ref, "out")
    output_directory = shell.directory / "out"
    assert sorted(str(path.relative_to(output_directory)) for path in output_directory.rglob("*.*")) == [
        "REPORT.md",
        "data/a.md",
        "data/in.txt",
        "score.json",
        "trace.json",
    ]
    trace = json.loads((output_directory / "trace.json").read_text())
    assert trace == json.loads(shell("trace", run.ref).stdout_text)
    assert trace["run_id"] == run.ref
    assert trace["experiment"] == run.agent
    assert {"state", "started_at", "finished_at", "duration_s", "error"} < trace.keys()
    node = trace["nodes"][-1]
    assert {"node_id", "state", "duration_s", "outputs", "logs", "fingerprint", "error", "traceback"} < node.keys()
    assert node["provenance"]["urls_fetched"] == [url]
    assert node["provenance"]["files_written"] == ["a.md"]
    assert build_report(trace) == (output_directory / "REPORT.md").read_text() == shell("report", run.ref).stdout_text
    assert "````\n``` | <b>Done.</b>\n````" in build_report(trace)
    assert "score: 1.00" in shell("score", run.ref).stdout_text
    assert "not empty" in shell.run_rejected("export", run.ref, "out")
    member_shell = Shell(tenant.create_user(), shell.directory)
    assert "owner and for admins" in member_shell.run_rejected("export", run.ref, "theirs")


def test_trace_hides_traceback_from_other_members(tenant):
    run = tenant.owner.start_run(
        tenant.create_workflow("def a(node): raise ValueError('Why')", make_node("a"))
    ).wait_until_ended()
    (member_view,) = tenant.create_user().request_json(f"{run.path}trace/")["trace"]["nodes"]
    assert member_view["error"] == "ValueError: Why"
    assert member_view["traceback"] is None
    assert run.get_nodes()["a"]["traceback"]


def test_status_lists_latest_run_best_score_and_next_command(tenant, shell):
    workflow = tenant.create_workflow(
        f"{NODE_A_CODE}def b(node): return {{'out': node.inputs['x']}}", *NODES, result="b.out"
    )
    best_run = tenant.owner.start_run(workflow).wait_until_ended()
    tenant.create_workflow(f"{NODE_A_CODE}def b(node): return {{'out': 1}}", *NODES, result="b.out", name=workflow)
    latest_run = tenant.owner.start_run(workflow).wait_until_ended()
    rows = {line.split()[0]: " ".join(line.split()) for line in shell("status").stdout_text.splitlines()}
    assert rows[workflow].endswith(f"completed 0.00 1.00 runsite score {latest_run.ref}")
    assert rows["demo"].endswith("run demo GOAL")
    assert f"/runs/{best_run.ref}/report/" in tenant.owner.create_page_client().get("/status/").text
    assert workflow not in tenant.create_non_member().get("status/").text
