"""Studies: evaluations, hypotheses, the gate, the monitor, time limits and exports."""

import csv
import io
import json
import zipfile
from decimal import Decimal

import pytest
import yaml

from runs.models import Run
from runsite.accounts.models import Role
from runsite.cli import agent_directory
from tests.support.mocks.http_server import Latch, Reply, call_tool
from tests.support.scenarios import studies
from tests.support.scenarios.studies import (
    COUNT_ROWS_CODE,
    PASSING_REVIEW,
    SUBMIT_CALL,
    UPHOLD_RULING,
    call_all,
    call_delegate,
    call_evaluate,
    call_record_verdict,
    call_state_hypothesis,
    call_write_deliverable,
    get_event_texts,
    get_tool_outputs,
    start_study,
)
from tests.support.server import ROOT
from tests.support.waiting import wait_until


def get_study(run):
    return run.api.request_json(f"{run.path}study/")


def set_elapsed_fraction(run, fraction):
    """Set the elapsed time of a parked run to `fraction` of its time limit."""
    Run.objects.filter(pk=run.id).update(ran_seconds=fraction * run.limits["time"])


def test_example_finds_known_optimum_offline_and_is_gated(tenant, shell):
    name = tenant.owner.request_json("agents/", files=agent_directory.read_agent_files(ROOT / "examples/can"))["name"]
    run = tenant.owner.start_run(name, "").wait_until_ended(120)
    assert run.status == "completed"
    assert run.verdict == "gated"
    assert run.goal == "The drinks can with the least metal"
    assert shell("runs", run.ref).stdout_text.startswith(f"{run.ref} · completed · gated · ")
    assert get_study(run)["best_value"] == pytest.approx(268.424, rel=1e-5)
    assert [hypothesis["verdict"] for hypothesis in run.get_list("hypotheses")] == ["falsified", "supported"]
    assert not get_event_texts(run, "monitor")
    assert set(run.get_step_statuses()) == {"completed"}


def test_example_runs_on_configured_model(tenant):
    example = {}
    exec((ROOT / "examples/can/scripted.py").read_text(), example)
    example["REPLY_DELAY_SECONDS"] = 0

    def reply_from_example(body):
        response = example["model"](body["messages"], [tool["function"] for tool in body["tools"]])
        return Reply(
            response["text"], [(tool_call["name"], tool_call["arguments"]) for tool_call in response["tool_calls"]]
        )

    run = tenant.owner.start_run(
        tenant.push_example("can", reply_from_example, model_function=None), ""
    ).wait_until_ended(120)
    assert run.verdict == "gated"
    assert Decimal(run.cost_usd) == len(tenant.script.requests) * Decimal("0.0003")


def test_every_evaluation_is_stored_and_only_finite_feasible_rows_count(tenant):
    sweep = call_delegate(call_evaluate(5, 0.5, 7, 13, notes="Coarse."), call_evaluate(4, 5.0, namespace="fine"))
    run = start_study(
        tenant, sweep, ("query_store", {}), ("evaluate", {"inputs": [{"x": 3}]}), funnel=["ok", "even"]
    ).wait_until_ended()
    rows = run.get_list("rows")
    assert [(row["inputs"]["x"], row["value"], row["counts"]) for row in rows] == [
        (5, 5, True),
        (0.5, 7.25, False),
        (7, None, False),
        (13, None, False),
        (4, 2, True),
        (5, 5, True),
    ]
    assert rows[3]["error"] == "ValueError: Unlucky."
    assert rows[0]["notes"] == "Coarse."
    assert {row["delegation"] for row in rows} == {"worker.1"}
    assert rows[5]["duplicate_of"] == 1
    totals = get_study(run)
    assert totals["best"] == 5
    assert totals["funnel"] == [4, 1]
    assert totals["namespaces"] == {"main": 4, "fine": 2}
    assert totals["outputs"] == {"y": None, "big": 4, "ok": 4, "even": 1}
    assert get_event_texts(run, "monitor")[0] == "worker.1 made 1 duplicate evaluation: row 6 repeats 1"
    assert [row[0] for row in get_tool_outputs(run, "query_store")[0]["rows"]] == [5, 1, 6]
    assert get_tool_outputs(run, "evaluate")[-1].startswith("There is no tool named evaluate")


def test_evaluator_crash_or_timeout_fails_one_row(tenant):
    code = """
        import os, time
        def evaluate(x: float):
            if x == 1:
                os._exit(3)
            time.sleep(60 * (x == 2))
            return 4 if x == 4 else {"y": x, "ok": 1}
    """
    run = start_study(
        tenant, call_delegate(call_evaluate(1, 2, 3, 4)), code=code, evaluation_timeout=2
    ).wait_until_ended()
    assert [row["error"] for row in run.get_list("rows")] == [
        "The evaluator's process ended, with code 3.",
        "It took longer than 2 s, and was ended.",
        None,
        "An evaluator returns a dict of its outputs by name, and this gave int.",
    ]


def test_verdict_must_cite_delegation_and_support_requires_falsification_attempt(tenant):
    run = start_study(
        tenant,
        call_all(call_state_hypothesis(), call_delegate(call_evaluate(3), hypotheses=["H1"])),
        call_record_verdict(1, "falsified", 0.1, "worker.9"),
        call_record_verdict(2, "falsified", 0.1, "worker.1"),
        call_record_verdict(1, "falsified", 0.9, "worker.1"),
        call_record_verdict(1, "supported", 0.9, "worker.1"),
        call_delegate(call_evaluate(13), hypotheses=[1], falsify=True),
        call_record_verdict(1, "supported", 0.9, "worker.1"),
        call_delegate(call_evaluate(2), hypotheses=[1], falsify=True),
        call_record_verdict(1, "supported", 0.9, "worker.1"),
        validator=False,
    ).wait_until_ended()
    outputs = get_tool_outputs(run, "record_verdict")
    for result, expected_text in zip(
        outputs,
        [
            "no delegation worker.9",
            "no hypothesis 2",
            "contradicts",
            "attempt to falsify",
            "tested something",
            "H1 is supported",
        ],
        strict=True,
    ):
        assert expected_text in result
    (hypothesis,) = run.get_list("hypotheses")
    assert [(entry["verdict"], entry["delegations"]) for entry in hypothesis["history"]] == [
        ("open", []),
        ("supported", ["worker.1", "worker.3"]),
    ]
    worker_task = tenant.scripts["worker"].requests[-1]["messages"][1]["content"]
    assert "Try your hardest to falsify:\nH1: Three is best." in worker_task


def test_rulings_and_retractions_append_to_hypothesis_history(tenant):
    claim = call_record_verdict(1, "falsified", 0.1, "worker.1")
    rulings = [
        {"ruling": "reject", "note": "No such thing was shown."},
        {"ruling": "weaken", "note": "One point.", "belief": 0.3},
        {"ruling": "weaken", "note": "Cannot tell."},
        {"ruling": "weaken", "note": "Stronger!", "belief": 0.01},
        UPHOLD_RULING,
    ]
    retract_call = ("retract_verdict", {"hypothesis": 1, "reason": "I misread it."})
    verdict_turns = [call_all(claim, ("query_store", {"limit": turn + 1})) for turn in range(5)]
    run = start_study(
        tenant,
        call_all(call_state_hypothesis(belief=0.6), call_delegate(call_evaluate(3))),
        *verdict_turns,
        retract_call,
        retract_call,
        rulings=rulings,
    )
    history = run.wait_until_ended().get_list("hypotheses")[0]["history"]
    assert [(entry["verdict"], entry["belief"], entry["ruling"], entry["retracts"]) for entry in history] == [
        ("open", 0.6, None, False),
        ("open", 0.6, "rejected", False),
        ("falsified", 0.3, "weakened", False),
        ("inconclusive", 0.5, "weakened", False),
        ("falsified", 0.1, "none", False),
        ("falsified", 0.1, "upheld", False),
        ("open", 0.5, None, True),
    ]
    assert "rejected the verdict: No such thing was shown." in get_tool_outputs(run, "record_verdict")[0]
    assert "no verdict to retract" in get_tool_outputs(run, "retract_verdict")[1]


def test_strategizer_messages_worker_and_roles_have_separate_instructions_and_tools(tenant, mock_server):
    latch = mock_server.create_latch()

    def send_guidance(body):
        latch.wait_for_requests()
        return call_tool("send_message", to="worker.1", text="Look near 3.")

    def release_and_check_in(body):
        latch.release()
        return call_tool("check_in")

    run = start_study(
        tenant,
        call_delegate(["write_remote", {"url": latch.url}], wait=False),
        send_guidance,
        release_and_check_in,
        instructions="Be bold.",
    ).wait_until_ended()
    strategizer_request = tenant.script.requests[0]
    worker_request = tenant.scripts["worker"].requests[-1]
    assert "Look near 3." in worker_request["messages"][-1]["content"]
    assert run.status == "completed"
    assert "Be bold." in strategizer_request["messages"][0]["content"]
    assert "Be bold." not in worker_request["messages"][0]["content"]
    strategizer_tools, worker_tools = (
        {tool["function"]["name"] for tool in request["tools"]} for request in (strategizer_request, worker_request)
    )
    assert worker_tools - strategizer_tools == {"evaluate", "write_remote", "read_remote", "artifact_write"}
    assert "record_verdict" not in worker_tools


def test_gate_requires_reproducible_notebook_and_critic_approval(tenant):
    run = start_study(
        tenant,
        SUBMIT_CALL,
        call_all(call_delegate(call_evaluate(3, 4)), ("request_audit", {"focus": "So far?"})),
        *(call_write_deliverable("1 / 0"), SUBMIT_CALL),
        *(call_write_deliverable("import random; random.random()"), SUBMIT_CALL),
        *(call_write_deliverable(COUNT_ROWS_CODE), SUBMIT_CALL),
        *(call_write_deliverable(COUNT_ROWS_CODE, "print(set('Hello, in any order'))"), SUBMIT_CALL),
        reviews=[PASSING_REVIEW, PASSING_REVIEW, {"passed": False, "review": "Say hello."}, PASSING_REVIEW],
    ).wait_until_ended()
    missing_notebook, cell_error, output_mismatch, rejected, passed = get_tool_outputs(run, "submit_deliverable")
    assert missing_notebook == "The study has no pipeline.ipynb."
    assert get_tool_outputs(run, "request_audit") == ["audit.1 passed. It holds up."]
    assert (
        cell_error
        == "gate.1 failed. The notebook does not reproduce. Cell 2 raised ZeroDivisionError: division by zero"
    )
    assert "where the stored one has" in output_mismatch
    assert rejected == "gate.3 failed. Say hello."
    assert passed == "gate.4 passed. It holds up."
    assert run.verdict == "gated"
    assert [execution["state"] for execution in run.get_list("executions")] == ["failed", "failed", "passed", "passed"]
    assert "[output of cell 2]\n2" in tenant.scripts["critic"].requests[-1]["messages"][1]["content"]


@pytest.mark.parametrize(
    "later_call", [call_write_deliverable("2"), call_delegate(call_evaluate(2)), call_state_hypothesis()]
)
def test_change_after_gate_makes_study_unapproved_and_notifies_strategizer_once(tenant, later_call):
    run = start_study(tenant, call_write_deliverable("1"), SUBMIT_CALL, later_call).wait_until_ended()
    assert run.status == "completed"
    assert run.verdict == "unapproved"
    assert "changed after gate.1" in get_study(run)["unapproved_because"]
    assert "From the monitor" in tenant.script.requests[-1]["messages"][-1]["content"]
    assert len(tenant.script.requests) == 5


def test_notebook_sees_store_copy_and_cannot_access_trusted_evaluator(tenant):
    probe_code = (
        "import os\nopen('store.csv', 'w').close()\nsorted(os.listdir()), os.getenv('KEY'), os.uname().nodename"
    )
    name = studies.create_study(
        tenant, call_delegate(call_evaluate(3)), call_write_deliverable(probe_code, "import evaluator")
    )
    tenant.set_secret(name, "KEY", "a-long-secret")
    tenant.set_grants(name, revision=1, trusted=True)
    run = tenant.owner.start_run(name, "").wait_until_ended()
    (output,) = get_tool_outputs(run, "write_deliverable")
    assert "(['hypotheses.csv', 'store.csv'], None, 'sandbox')" in output
    assert "No module named 'evaluator'" in output
    assert len(run.get_list("rows")) == 1


def test_monitor_flags_unsupported_claims_stalls_and_plateaus(tenant, mock_server):
    latch = mock_server.create_latch()
    supported_report = "Row 1 has y = 1.25, or y of 1.2. The target was y = 200."
    unsupported_report = "In rows 1 and 40, y was **0.5**."
    run = start_study(
        tenant,
        call_delegate(call_evaluate(3.5), report=supported_report),
        call_all(
            *(
                call_delegate(call_evaluate(x), report=unsupported_report if x == 8 else "Done.")
                for x in (8, 9, 10, 11, 12)
            )
        ),
        call_delegate(["write_remote", {"url": latch.url}]),
        stall_after=3,
    )
    wait_until(lambda: "Stall: worker.7 has waited for write_remote for over 3 s." in get_event_texts(run, "monitor"))
    latch.release()
    flags = get_event_texts(run.wait_until_ended(), "monitor")
    assert [flag for flag in flags if "claim" in flag] == [
        "The report of worker.2 makes an unsupported claim: there is no row 40, and no row has y = 0.5."
    ]
    assert "Stall: 5 delegations in a row have not improved on row 1." in flags
    assert sum("From the monitor" in str(message["content"]) for message in tenant.script.requests[-1]["messages"]) >= 3


def test_stop_collects_retrospectives_and_kill_does_not(tenant, mock_server):
    for action, retrospective in (("stop", "Looking back: I did my part."), ("kill", None)):
        latch = mock_server.create_latch()
        run = start_study(
            tenant, call_all(*[call_delegate(["write_remote", {"url": latch.url}], call_evaluate(3))] * 3), slots=2
        )
        latch.wait_for_requests(2)
        run.post_action(action)
        latch.release()
        stages = run.wait_until_ended().get_list("stages")
        assert [stage["report"] for stage in stages[1:]] == [retrospective, retrospective, None]
        assert run.answer == (retrospective and "That is all.")
        assert run.verdict == "unapproved"
        assert run.get_list("rows") == []
        last_messages = [
            request["messages"][-1]["content"]
            for script in (tenant.script, tenant.scripts["worker"])
            for request in script.requests
        ]
        assert sum("as a retrospective" in text for text in last_messages) == (3 if retrospective else 0)
    run.post_action("continue")
    assert run.refresh().verdict is None
    assert run.wait_until_ended().status == "completed"
    assert len(run.get_list("rows")) == 3


def test_time_limit_is_soft(tenant):
    question_calls = [("ask_person", {"question": f"Question {index}?"}) for index in range(3)]
    run = start_study(
        tenant,
        question_calls[0],
        call_delegate(),
        question_calls[1],
        call_delegate(),
        question_calls[2],
        limits={"questions": 3, "time": "1h"},
    )
    for fraction in (1.2, 1.6, 2.01):
        (question,) = run.wait_for_pending("questions")
        set_elapsed_fraction(run.wait_until_parked(), fraction)
        tenant.owner.request_json(f"questions/{question['id']}/", text="Go on.")
    assert run.wait_until_ended().status == "halted"
    assert run.reason == "It reached 2 times its time limit of 1 h."
    assert run.answer
    allowed, rejected = get_tool_outputs(run, "delegate")
    assert allowed == "Done."
    assert "past 1.5 times its time limit" in rejected


def test_watchdog_warns_then_stops_then_kills_hung_study(tenant):
    latch = Latch()
    run = start_study(tenant, Reply("Never.", latch=latch), limits={"time": 2}).wait_until_ended()
    latch.release()
    assert run.status == "cancelled"
    assert run.seconds >= 5
    for line, expected_text in zip(
        get_event_texts(run, "watchdog"), ["passed its time", "at 1.5 times", "winding", "2.5 times"], strict=True
    ):
        assert expected_text in line


def test_csv_export_escapes_formulas_and_full_export_requires_owner(tenant):
    code = "def evaluate(x: float):\n  return {'y': -x, 'ok': 1, 'x': '=1+1', '@row': 'a;=2', 'row': [1]}"
    first_turn = call_all(
        call_state_hypothesis("+cmd|' /C calc'!A0"), call_delegate(call_evaluate(2, notes=" =SUM(A1)"))
    )
    run = start_study(
        tenant, first_turn, call_write_deliverable("print(open('store.csv').read())"), code=code
    ).wait_until_ended()
    assert '"=1+1"' in get_tool_outputs(run, "write_deliverable")[0]
    viewer = tenant.create_user(Role.VIEWER)
    tables = zipfile.ZipFile(io.BytesIO(viewer.get(f"{run.path}tables/").content))
    (row,), (entry,) = (csv.DictReader(io.StringIO(tables.read(name).decode())) for name in tables.namelist())
    assert row["y"] == "-2.0"
    assert row["x"] == "'=1+1"
    assert row["input_x"] == "2"
    assert row["'@row"] == "a;=2"
    assert row["output_row"] == "[1]"
    assert row["notes"] == "' =SUM(A1)"
    assert entry["statement"].startswith("'+cmd")
    assert b'"a;=2"' in tables.read("store.csv")
    record = zipfile.ZipFile(io.BytesIO(tenant.owner.get(f"{run.path}export/").content))
    assert {"trace.json", "tables/store.csv", "setup/evaluator.py"} < set(record.namelist())
    assert len([*map(json.loads, record.open("record/steps.jsonl"))]) == len(run.get_steps())
    assert viewer.get(f"{run.path}export/").status_code == 403
    assert viewer.post(f"{run.path}executions/").status_code == 403
    status_codes = {
        tenant.create_non_member().get(f"{run.path}{part}/").status_code for part in ("rows", "tables", "hypotheses")
    }
    assert status_codes == {404}


def test_follow_up_and_ask_why_do_not_rerun_study(tenant):
    run = start_study(tenant, call_delegate(call_evaluate(3))).wait_until_ended()
    turn = tenant.owner.send_message(run.conversation, "What did you find?").wait_until_ended()
    assert turn.kind == "loop"
    assert turn.status == "completed"
    assert len(turn.get_steps()) == 1
    ask_why = tenant.owner.request_json(f"{run.path}ask-why/", agent="worker.1")
    tenant.scripts["worker"].replies = tenant.script.replies = [Reply("Because.")]
    assert tenant.owner.send_message(ask_why["conversation"], "Why 3?").wait_until_ended().answer == "Because."


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"objective": {"column": "y"}}, "`objective.direction`: Field required"),
        ({"roles": {"a": {"modle": "x"}}}, "Unknown key `modle`. Did you mean `model`?"),
        ({"roles": {"a": {"tools": ["calculater"]}}}, "Did you mean `calculator`?"),
        ({"roles": {"critic": None}}, "Every study has a critic"),
        ({"validator": {"model": "nope"}}, "no model `nope`"),
        ({"objective": {"column": "y", "direction": "max", "lines": [{"valu": 1}]}}, "Did you mean `value`?"),
        ({"evaluator": None, "funnel": ["ok"]}, "`funnel` needs an `evaluator`"),
        ({"kind": "loop"}, "`evaluator` goes with `kind: study`"),
        ({"launch": {"launcher": "slurm-1"}}, "no launcher `slurm-1`"),
    ],
)
def test_invalid_config_is_rejected_with_reason(tenant, config, message):
    text = yaml.safe_dump({"name": "bad", "kind": "study", "evaluator": "evaluator:evaluate", **config})
    response = tenant.owner.post("agents/", json={"files": {"config.yaml": text, "evaluator.py": ""}})
    assert response.status_code == 400
    assert message in response.json()["detail"]


def test_study_without_statement_or_evaluator_function_does_not_start(tenant):
    for options, message in (
        ({"files": {"PROBLEM_STATEMENT.md": "# Title"}}, "Describe the problem"),
        ({"code": ""}, "does not define"),
    ):
        response = tenant.owner.post("runs/", json={"agent": studies.create_study(tenant, **options)})
        assert response.status_code == 400
        assert message in response.text
    assert tenant.owner.get_all("runs/") == []
