"""Workflow validation and execution: parallelism, conditions, fan-out and events."""

import json
import re

import yaml

from tests.support.clients import decide_approval, make_node
from tests.support.mocks.http_server import Reply
from tests.support.server import ROOT
from tests.support.waiting import wait_until


def test_all_config_problems_are_reported_with_line_numbers(tenant):
    nodes = [
        make_node("a", "out", run="nodes:a", x="b.out", tools=["calculater"]),
        make_node("b", "out", run="nodes:absent", x="a.out", y="a.otu", model="nope"),
        make_node("c", run="gone:c", x="nobody.out", each="y", colour="red"),
        make_node("d", agent="genral", goal="Use {z}."),
        {"name": "e", "run": "broken:e", "outpts": []},
    ]
    config = yaml.safe_dump({"name": "bad", "kind": "workflow", "nodes": nodes, "result": "a.nothing"})
    files = {"config.yaml": config, "nodes.py": "def a(node): pass", "broken.py": "def e(:"}
    problems = tenant.owner.post("agents/", json={"files": files}).json()["problems"]
    source_lines = {problem["message"]: config.splitlines()[problem["line"] - 1] for problem in problems}
    for expected_message, line in {
        "form a cycle": "inputs",
        "Did you mean `calculator`": "calculater",
        "does not define `absent`": "nodes:absent",
        "`a` has no output `otu`": "a.otu",
        "no model `nope`": "nope",
        "no file gone.py": "gone:c",
        "no node `nobody`": "nobody.out",
        "`each` names": "each",
        "Did you mean `general`": "genral",
        "no input or param `z`": "goal",
        "broken.py, line 1": "broken:e",
        "Did you mean `outputs`": "outpts",
        "no output `nothing`": "result",
    }.items():
        assert any(expected_message in message and line in text for message, text in source_lines.items()), (
            expected_message,
            source_lines,
        )


def test_independent_nodes_run_in_parallel_and_stdout_has_only_result(tenant, shell, mock_server):
    latch = mock_server.create_latch()
    code = f"""
    def left(node):
        node.log("Left is here")
        return {{"out": node.call("read_remote", url="{latch.url}")}}
    async def right(node): return {{"out": await node.call("read_remote", url="{latch.url}")}}
    def join(node): return {{"both": [node.inputs["a"], node.inputs["b"], node.inputs["goal"], node.params["n"]]}}
    """
    nodes = (
        make_node("join", "both", a="left.out", b="right.out", params={"n": 3}),
        make_node("left", "out"),
        make_node("right", "out"),
    )
    nodes[0]["inputs"]["goal"] = "run.goal"
    process = shell.start(
        "run", tenant.create_workflow(code, *nodes, tools=["read_remote"], result="join.both"), "Hi", "--quiet"
    )
    latch.wait_for_requests(2)
    latch.release()
    stdout, stderr = process.communicate(timeout=60)
    assert json.loads(stdout) == ["done", "done", "Hi", 3]
    assert stderr == ""
    assert "left: Left is here" in shell("logs").stdout_text


def test_answer_is_trace_when_no_result_is_configured(tenant, shell):
    record = json.loads(
        shell("run", tenant.create_workflow("def a(node): return {'n': 1}", make_node("a", "n"))).stdout_text
    )
    assert record["state"] == "completed"
    assert record["nodes"][0]["outputs"] == {"n": 1}


def test_condition_skips_node_and_fan_out_is_bounded_and_ordered(tenant, mock_server):
    latch = mock_server.create_latch()
    code = f"""
    def start(node): return {{"items": list(range(7)), "go": False}}
    def square(node):
        node.call("read_remote", url="{latch.url}")
        return {{"out": node.inputs["n"] ** 2, "wide": "x" * 20000}}
    def never(node): raise SystemExit
    def total(node):
        return {{"out": [node.inputs["squares"], "maybe" in node.inputs, len("".join(node.inputs["wide"]))]}}
    """
    nodes = [make_node("start", "items", "go"), make_node("never", "out", when="start.go")]
    nodes += [make_node("square", "out", "wide", n="start.items", each="n", concurrency=3, when="not start.go")]
    nodes += [make_node("total", "out", squares="square.out", wide="square.wide", maybe="never.out")]
    run = tenant.owner.start_run(tenant.create_workflow(code, *nodes, tools=["read_remote"], result="total.out"))
    latch.wait_for_requests(3)
    item_names = sorted(stage["name"] for stage in run.get_list("stages") if "[" in stage["name"])
    assert item_names == [f"square[{index}]" for index in range(3)]
    latch.release()
    assert json.loads(run.wait_until_ended().answer) == [[index * index for index in range(7)], False, 140_000]
    assert run.get_node_states()["never"] == "skipped"
    assert run.get_nodes()["square"]["outputs"]["wide"]["shape"] == [7]
    assert run.api.request_json(f"{run.path}score/")["score"] == 1


def test_run_parks_for_named_event_and_each_emit_reports_outcome(tenant, shell):
    code = "def a(node):\n  node.sleep(0.2)\n  return {'out': [node.wait_for('paid'), node.wait_for('paid')]}"
    parked_result = shell("run", tenant.create_workflow(code, make_node("a", "out"), result="a.out"))
    ref = re.search(r"emit: runsite emit (\S+) paid", parked_result.stderr_text)[1]
    assert not parked_result.stdout_text
    assert "a waits for the event paid" in shell("runs").stdout_text
    assert not tenant.owner.get_all("inbox/")
    rejected = shell("emit", ref, "payed", code=2)
    assert rejected.stdout_text == "refused\n"
    assert "It waits for paid." in rejected.stderr_text
    outcomes = [shell("emit", ref, "paid", '{"n": 1}', "--key", "k").stdout_text for _ in range(2)]
    assert outcomes == [
        "accepted\n",
        "duplicate\n",
    ]
    wait_until(lambda: tenant.owner.request_json(f"runs/{ref}/")["waits_for"])
    assert [shell("emit", ref, "paid", "2").stdout_text for _ in range(2)] == ["accepted\n", "duplicate\n"]
    assert json.loads(wait_until(lambda: tenant.owner.request_json(f"runs/{ref}/")["answer"])) == [{"n": 1}, 2]
    assert tenant.owner.post(f"runs/{ref}/emit/", json={"name": "paid", "payload": 3}).json()["outcome"] == "refused"


def test_digest_example_combines_code_agent_and_uncached_approval(tenant):
    writer = tenant.create_agent(Reply("All is well."))
    script = tenant.script
    nodes = yaml.safe_load((ROOT / "examples/digest/config.yaml").read_text())["nodes"]
    nodes[2]["agent"] = writer
    digest = tenant.push_example("digest", nodes=nodes)
    run = tenant.owner.start_run(digest)
    decide_approval(
        tenant.owner, run.wait_until_parked().wait_for_pending("approvals")[0], arguments={"text": "All is very well."}
    )
    assert run.wait_until_ended().answer == "All is very well."
    assert '"median_hours":3.5' in script.requests[0]["messages"][0]["content"]
    assert run.get_nodes()["publish"]["provenance"]["files_written"] == ["digest.md"]
    for options in ({"reuse": "latest"}, {"only": ["publish"]}):
        rerun = tenant.owner.start_run(digest, **options)
        decide_approval(tenant.owner, rerun.wait_for_pending("approvals")[0], "deny")
        assert list(rerun.wait_until_ended().get_node_states().values()) == ["cached"] * 3 + ["passed", "skipped"]
        assert len(script.requests) == 1


def test_waiting_node_is_skipped_on_failure_and_items_cannot_share_file(tenant):
    code = "def w(node): node.wait_for('x')\ndef a(node): return {'out': [1, 2]}\ndef b(node): node.write('o.txt', 'x')"
    run = tenant.owner.start_run(
        tenant.create_workflow(code, make_node("w"), make_node("a", "out"), make_node("b", each="x", x="a.out"))
    ).wait_until_ended()
    assert run.get_node_states() == {"w": "skipped", "a": "passed", "b": "failed"}
    assert "Several items wrote o.txt" in run.reason


def test_secret_is_redacted_from_large_outputs_and_files(tenant, shell):
    code = "import os\nT = os.environ['TOKEN']\ndef a(node):\n  node.write('t.txt', T)\n  return {'out': [T] * 20000}"
    workflow = tenant.create_workflow(code, make_node("a", "out"), result="a.out")
    tenant.set_secret(workflow, "TOKEN", "open-sesame")
    shell("export", tenant.owner.start_run(workflow).wait_until_ended().ref, "out")
    texts = [file.read_text() for file in (shell.directory / "out/data").iterdir()]
    assert len(texts) == 2
    assert all("***" in text and "sesame" not in text for text in texts)
