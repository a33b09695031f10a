"""Reusing the cached outputs of unchanged workflow nodes."""

import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.clients import Tenant, make_node, make_unique_name
from tests.support.mocks.http_server import Reply
from tests.support.scenarios.reuse import CHAIN_CODE, CHAIN_NODES
from tests.support.server import ROOT


def run_and_get_states(shell, *arguments):
    return [stage["state"] for stage in shell.run_json("run", *arguments)["stages"][1:]]


def test_editing_kepler_node_reruns_only_it_and_downstream_nodes(tenant, shell):
    shutil.copytree(ROOT / "examples/kepler", shell.directory / "kepler")
    first_result = shell("run", "kepler")
    assert abs(float(first_result.stdout_text.split("exponent is ")[1].partition(",")[0]) - 1.5) < 0.001
    assert "agrees" in first_result.stdout_text
    ref = first_result.stderr_text.split()[1]
    source = shell.directory / "kepler/nodes.py"
    source.write_text(source.read_text().replace("round(exponent, 4)", "round(exponent, 6)"))
    assert run_and_get_states(shell, "kepler", "--reuse") == ["cached", "cached", "passed", "passed"]
    assert f"↺ stage fetch · reused from {ref}, " in shell("run", "kepler", "--reuse").stderr_text
    assert run_and_get_states(shell, "kepler", "--reuse", ref) == ["cached", "cached", "passed", "passed"]
    assert run_and_get_states(shell, "kepler") == ["passed"] * 4
    data = shell.directory / "kepler/data/planets.csv"
    data.write_text(data.read_text().rpartition("Neptune")[0])
    assert run_and_get_states(shell, "kepler", "--reuse") == ["cached", "passed", "passed", "passed"]


def test_only_runs_selected_and_downstream_nodes_or_reports_missing_outputs(tenant, shell):
    workflow = tenant.create_workflow(CHAIN_CODE, *CHAIN_NODES, result="c.out")
    assert "no outputs of a." in shell.run_rejected("run", workflow, "--only", "b", "c")
    assert "Did you mean" not in shell.run_rejected("run", workflow, "--only", "zzz")
    assert not tenant.owner.get_all("runs/")
    shell("run", workflow)
    assert run_and_get_states(shell, workflow, "--only", "b") == ["cached", "passed", "passed"]
    result = shell("run", workflow, "--only", "c")
    assert result.stderr_text.count("↺ stage") == 2
    assert result.stdout_text == "3\n"


def test_no_reuse_across_projects_or_from_private_turns(tenant, server, mock_server):
    other_tenant = Tenant(server, mock_server)
    name = other_tenant.create_workflow(CHAIN_CODE, *CHAIN_NODES)
    other_run = other_tenant.owner.start_run(name).wait_until_ended()
    tenant.create_workflow(CHAIN_CODE, *CHAIN_NODES, name=name)
    tenant.create_user().start_run(name, mode="chat").wait_until_ended()
    assert set(tenant.owner.start_run(name, reuse="latest").wait_until_ended().get_node_states().values()) == {"passed"}
    assert tenant.owner.post("runs/", json={"agent": name, "reuse": other_run.ref}).status_code == 404


@pytest.mark.parametrize("change", ["model", "tool", "secret", "attachment", "agent", "requested model"])
def test_external_dependency_change_invalidates_cache(tenant, change):
    delegate = tenant.create_agent(Reply("Helped."))
    delegate_model = tenant.model
    code = f"def a(node): return {{'out': [node.model('Hi.'), node.model('Hi.', model={delegate_model['name']!r})]}}"
    nodes = [make_node("a", "out", tools=["query_table"]), make_node("b", agent=delegate, goal="Help.")]
    workflow = tenant.create_workflow(code, *nodes, replies=[Reply("Ok.")])
    tenant.owner.start_run(workflow).wait_until_ended()
    unchanged_run = tenant.owner.start_run(workflow, reuse="latest").wait_until_ended()
    assert set(unchanged_run.get_node_states().values()) == {"cached"}
    if "model" in change:
        tenant.admin.request_json(
            f"models/{(tenant.model if change == 'model' else delegate_model)['id']}/", "PATCH", model_id="newer"
        )
    elif change == "tool":
        tenant.create_workflow(code, make_node("a", "out"), nodes[1], name=workflow, model=tenant.model["name"])
    elif change == "secret":
        tenant.set_secret(workflow, "TOKEN", "open-sesame")
    elif change == "agent":
        tenant.create_agent(Reply("Helped."), name=delegate)
    files = {"t.csv": b"a\n1\n"} if change == "attachment" else None
    node_states = tenant.owner.start_run(workflow, files=files, reuse="latest").wait_until_ended().get_node_states()
    rerun = [name for name, state in node_states.items() if state == "passed"]
    assert rerun == {"agent": ["b"], "attachment": ["a", "b"], "requested model": ["a", "b"]}.get(change, ["a"])


PARAMETER_NAMES = ("body", "constant", "helper", "module", "data", "param", "inputs", "when")
NODE_COUNT = 5


def generate_workflow(parameters):
    """Build a workflow in which each node's output depends on every one of its `parameters`.

    Outputs are taken modulo 4, so some edits leave the downstream inputs unchanged.
    """
    code = ["from pathlib import Path"]
    files = {}
    nodes = []
    for index in range(NODE_COUNT):
        values = {name: parameters.get((index, name), 0) for name in PARAMETER_NAMES}
        code += [
            f"C{index} = {values['constant']}",
            f"def helper{index}(): return {values['helper']}",
            f"def n{index}(node):",
        ]
        code += [f"    import lib{index % 2}", f"    data = int(Path('data/d{index}.txt').read_text())"]
        code += [
            f"    own = {values['body']} + C{index} + helper{index}() + lib{index % 2}.V + data + node.params['p']"
        ]
        code += ["    return {'out': (own + sum(node.inputs.values())) % 4}"]
        files |= {
            f"data/d{index}.txt": str(values["data"]),
            f"lib{index % 2}.py": f"V = {values['module']}",
        }
        inputs = {
            f"in{source_index}": f"n{source_index}.out"
            for source_index in range(index)
            if (values["inputs"] + index) >> source_index & 1
        }
        when = {"when": f"n{values['when'] % index}.out"} if index and values["when"] else {}
        nodes.append(make_node(f"n{index}", "out", params={"p": values["param"]}, **inputs, **when))
    return "\n".join(code), nodes, files


EDITS = st.dictionaries(
    st.tuples(st.integers(0, NODE_COUNT - 1), st.sampled_from(PARAMETER_NAMES)),
    st.integers(1, 15),
    min_size=1,
    max_size=3,
)


@pytest.mark.slow
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(initial_edits=st.lists(EDITS, min_size=2, max_size=5), edits=st.lists(EDITS, min_size=2, max_size=2))
def test_reused_run_equals_fresh_run_after_any_edits(tenant, initial_edits, edits):
    name = make_unique_name("flow")
    parameters = {key: value for edit in initial_edits for key, value in edit.items()}

    def run_and_get_outputs(**options):
        nodes = tenant.owner.start_run(name, **options).wait_until_ended().get_nodes().values()
        return [(node["node_id"], node["outputs"], node["fingerprint"]) for node in nodes], {
            node["state"] for node in nodes
        }

    for edit in ({}, *edits):
        parameters = parameters | edit
        code, nodes, files = generate_workflow(parameters)
        tenant.create_workflow(code, *nodes, name=name, extra_files=files)
        reused, _ = run_and_get_outputs(reuse="latest")
        fresh, node_states = run_and_get_outputs()
        assert reused == fresh
        assert node_states <= {"passed", "skipped"}
    assert run_and_get_outputs(reuse="latest")[1] <= {"cached", "skipped"}


def test_nodes_with_same_function_have_separate_state_and_cache_entries(tenant):
    code = "SEEN = []\ndef a(node):\n  SEEN.append(node.name)\n  return {'out': SEEN}\nb = a"
    workflow = tenant.create_workflow(code, make_node("a", "out"), make_node("b", "out", when="a.out"))
    for options in ({}, {}, {"reuse": "latest"}):
        nodes = tenant.owner.start_run(workflow, **options).wait_until_ended().get_nodes()
        assert [node["outputs"]["out"] for node in nodes.values()] == [
            ["a"],
            ["b"],
        ]


def test_node_that_read_file_outside_fingerprint_is_never_cached(tenant):
    code = "def a(node): return {'out': open(bytes.fromhex('6e6f74652e747874')).read()}"
    workflow = tenant.create_workflow(code, make_node("a", "out"), extra_files={"note.txt": "Hi."})
    first_run = tenant.owner.start_run(workflow).wait_until_ended()
    assert first_run.get_nodes()["a"]["provenance"]["data_files"] == ["note.txt"]
    assert tenant.owner.start_run(workflow, reuse="latest").wait_until_ended().get_node_states() == {"a": "passed"}


def test_only_flags_reused_nodes_that_were_edited(tenant, shell):
    workflow = tenant.create_workflow(CHAIN_CODE, *CHAIN_NODES, result="b.out")
    shell("run", workflow)
    tenant.create_workflow(
        CHAIN_CODE, CHAIN_NODES[0], make_node("b", "out"), CHAIN_NODES[2], name=workflow, result="b.out"
    )
    lines = [line for line in shell("run", workflow, "--only", "c").stderr_text.splitlines() if "↺" in line]
    assert [line.endswith("edited since") for line in lines[:2]] == [False, True]
    assert "execution_completed" in shell("score", tenant.owner.get_all("runs/")[0]["ref"], code=1).stdout_text
    assert "Edited since it ran: yes" in shell("report", tenant.owner.get_all("runs/")[0]["ref"]).stdout_text
