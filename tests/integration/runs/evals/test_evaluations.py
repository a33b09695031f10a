"""Evaluating an agent against its cases: results, regressions, judges and cancellation."""

import json
from importlib import import_module

from django.db import connection, transaction

from runs.evals.models import Outcome
from runsite.accounts.models import Role
from tests.support.clients import make_node
from tests.support.mocks.http_server import ErrorReply, Latch, Reply, loop_on_calculator, loop_with_max_usage
from tests.support.scenarios.evals import CASES_JSONL
from tests.support.waiting import wait_until


def echo_last_message(body):
    return Reply(body["messages"][-1]["content"])


def test_eval_command_fails_only_on_regression_and_shows_previous_result(tenant, shell):
    agent = tenant.create_agent(echo_last_message)
    assert "no eval case" in shell.run_rejected("eval", agent)
    (shell.directory / "cases.jsonl").write_text(CASES_JSONL)
    shell("eval", agent, "--import", "cases.jsonl")
    assert shell("eval", agent, "--export").stdout_text == CASES_JSONL
    assert "now:    6 of 6 passed · r1" in shell("eval", agent).stdout_text
    assert shell.run_json("eval", agent, "--scorer", "exact", "--tag", "odd")["evaluation"]["passed"] == 0
    worse_model = tenant.add_model(Reply("0 1 2 3"))
    lines = shell("eval", agent, "--model", worse_model, code=1).stdout_text.splitlines()
    assert [line.split()[:3] for line in lines[5:7]] == [[key, "REGRESSED", "passed"] for key in ("c4", "c5")]
    assert lines[-2].endswith(f"4 of 6 passed · r1 · {worse_model} · contains · $0.0018 · 2 regressions")
    assert lines[-1].startswith("before: 6 of 6 passed")
    assert lines[-1].endswith("$0.0018")
    lines = shell("eval", agent, "--model", worse_model, code=1).stdout_text.splitlines()
    assert [line.split()[:3] for line in lines[5:7]] == [[key, "REGRESSED", "failed"] for key in ("c4", "c5")]
    assert lines[-2].endswith("2 regressions")
    assert not tenant.owner.get_all("runs/")


def test_provider_error_is_neither_regression_nor_success(tenant, shell):
    agent = tenant.create_agent(echo_last_message)
    working_model = tenant.model["name"]
    tenant.owner.request_json(f"agents/{agent}/cases/", jsonl=CASES_JSONL)
    failing_model = tenant.add_model(ErrorReply(400))
    first_report = json.loads(shell("eval", agent, "--model", failing_model, "--json", code=4).stdout_text)
    assert [outcome["result"] for outcome in first_report["outcomes"]] == ["error"] * 6
    page = tenant.owner.create_page_client().get(first_report["evaluation"]["url"]).text
    assert "6 errors" in page
    assert "No regression" not in page

    assert f"before: 0 of 6 passed, 6 errors · r1 · {failing_model}" in shell("eval", agent).stdout_text
    lines = shell("eval", agent, "--model", failing_model, code=4).stdout_text.splitlines()
    assert lines[1].split()[:3] == ["c0", "error", "passed"]
    assert lines[-2].endswith("0 regressions")
    assert working_model in lines[-1]


def test_migration_marks_stored_errors_and_keeps_failures(tenant):
    agent = tenant.create_agent(lambda body: ErrorReply(400) if "Say 1" in str(body["messages"]) else Reply("Wrong."))
    tenant.owner.request_json(f"agents/{agent}/cases/", jsonl="".join(CASES_JSONL.splitlines(keepends=True)[:2]))
    evaluation_id = tenant.owner.request_json(f"agents/{agent}/evaluations/", "POST")["evaluation"]["id"]
    wait_until(lambda: tenant.owner.request_json(f"evaluations/{evaluation_id}/")["evaluation"]["ended_at"])
    outcomes = Outcome.objects.filter(evaluation=evaluation_id).order_by("pk")
    with transaction.atomic(), connection.cursor() as cursor:
        outcomes.update(passed=False, errored=False)
        # The migration predates the current names of the table and the column.
        cursor.execute("CREATE TEMPORARY VIEW chat_outcome AS SELECT *, reason AS why FROM evals_outcome")
        cursor.execute(import_module("chat.migrations.0008_outcome_errored").BACKFILL)
        assert [outcome.result for outcome in outcomes] == ["failed", "error"]
        transaction.set_rollback(True)


def test_agent_limit_or_exception_is_failure_and_empty_wallet_is_error(tenant):
    def evaluate(agent):
        tenant.owner.request_json(f"agents/{agent}/cases/", jsonl=CASES_JSONL.splitlines()[0])
        path = f"evaluations/{tenant.owner.request_json(f'agents/{agent}/evaluations/', 'POST')['evaluation']['id']}/"
        return wait_until(lambda: tenant.owner.request_json(path)["outcomes"][0]["result"])

    assert evaluate(tenant.create_agent(loop_on_calculator, limits={"steps": 1})) == "failed"
    assert evaluate(tenant.create_agent(code="def chat(message, session):\n    raise ValueError")) == "failed"
    # Its own budget halts it, and the reason quotes a provider error that has the word "wallet".
    outage = Reply(events=[{"choices": [{"delta": {"content": "Half"}}]}, {"error": {"message": "wallet-db is down"}}])
    overspending_agent = tenant.create_agent(outage, loop_with_max_usage, model={"price_in": 0}, limits={"usd": 0.035})
    assert evaluate(overspending_agent) == "failed"
    assert "wallet-db" in tenant.project.runs.latest("pk").reason
    tenant.set_wallet_limit(tenant.project.wallet, "0")
    assert evaluate(tenant.create_agent(echo_last_message)) == "error"
    python_agent = tenant.create_agent(code="def chat(message, session):\n    return session.model('Hello.')")
    assert evaluate(python_agent) == "error"
    workflow = tenant.create_workflow("", make_node("ask", agent=tenant.create_agent(echo_last_message), goal="Go."))
    assert evaluate(workflow) == "error"


def test_judge_is_labelled_as_model_and_its_cost_is_included(tenant, shell):
    agent = tenant.create_agent(echo_last_message)
    tenant.owner.request_json(f"agents/{agent}/cases/", jsonl=CASES_JSONL)
    verdicts = {
        "1": '{"reason": "They agree.", "verdict": "pass"}',
        "3": '{"reason": "It would PASS otherwise.", "verdict": "fail"}',
        "5": "The answer does not PASS, so: FAIL.",
    }
    judge = tenant.add_model(lambda body: Reply(verdicts[json.loads(body["messages"][-1]["content"])["expected"]]))
    report = json.loads(shell("eval", agent, "--judge", judge, "--tag", "odd", "--json", code=4).stdout_text)
    assert [outcome["result"] for outcome in report["outcomes"]] == ["passed", "failed", "error"]
    assert report["evaluation"]["scoring"] == f"judged by the model {judge}, cases tagged odd"
    assert report["evaluation"]["cost_usd"] == "0.0018"
    assert "gave no verdict" in report["outcomes"][2]["why"]


def test_stopping_evaluation_cancels_its_runs_and_starts_no_more(tenant):
    latch = Latch()
    agent = tenant.create_agent(Reply("Slow.", latch=latch))
    tenant.owner.request_json(f"agents/{agent}/cases/", jsonl=CASES_JSONL)
    path = f"evaluations/{tenant.owner.request_json(f'agents/{agent}/evaluations/', 'POST')['evaluation']['id']}/"
    latch.wait_for_requests(4)
    assert tenant.create_user(Role.VIEWER).post(f"{path}stop/").status_code == 403
    assert tenant.create_non_member().get(path).status_code == 404
    outcomes = tenant.owner.request_json(f"{path}stop/", "POST")["outcomes"]
    assert [outcome["passed"] for outcome in outcomes] == [None] * 6
    latch.release()
    assert sorted(tenant.project.runs.values_list("status", flat=True)) == ["cancelled"] * 4
