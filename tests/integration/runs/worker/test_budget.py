"""Model requests never exceed a budget, and an unknown cost is never counted as zero."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal

import pytest

from runs.models import Worker
from tests.support.clients import TOOLS_WITH_APPROVAL, decide_approval
from tests.support.invariants import assert_wallet_balanced
from tests.support.mocks.http_server import ErrorReply, Latch, Reply, call_tool, loop_on_calculator, loop_with_max_usage
from tests.support.server import RUNSITE_COMMAND
from tests.support.waiting import wait_until

NO_PRICE = {"price_in": None, "price_out": None}


def test_fifty_runs_on_two_workers_never_exceed_wallet_limit(tenant, server):

    agent = tenant.create_agent(loop_with_max_usage, model={"price_in": 0})
    wallet = tenant.project.wallet
    tenant.set_wallet_limit(wallet, "0.10")
    with subprocess.Popen([*RUNSITE_COMMAND, "worker"], env=server.environment) as extra_worker:
        wait_until(lambda: Worker.filter_listening().filter(name__endswith=f":{extra_worker.pid}").exists())
        clients = [tenant.owner, tenant.create_user()]
        with ThreadPoolExecutor(8) as pool:
            runs = list(pool.map(lambda index: clients[index % 2].start_run(agent), range(50)))
        assert {run.wait_until_ended().status for run in runs} == {"halted"}
        extra_worker.terminate()
    spent = Decimal("0.01") * len(tenant.script.requests)
    assert len(tenant.script.requests) in (9, 10)  # The last cent can only go to a synthesis.
    assert sum(Decimal(run.cost_usd) for run in runs) == spent
    for checked_wallet in (wallet, *(client.user.wallet for client in clients)):
        assert_wallet_balanced(checked_wallet)
    assert wallet.spent_usd == spent


def test_request_blocked_by_another_runs_hold_waits_for_release(tenant):
    latch = Latch()
    agent = tenant.create_agent(Reply("First.", latch=latch), Reply("Second."), model={"price_in": 0})
    tenant.set_wallet_limit(tenant.owner.user.wallet, "0.025")
    first_run = tenant.owner.start_run(agent)
    latch.wait_for_requests()
    second_run = tenant.owner.start_run(agent)
    wait_until(lambda: any("Waiting for money" in event["text"] for event in second_run.get_events()))
    wallet = next(wallet for wallet in tenant.owner.get_all("wallets/") if wallet["user"])
    assert wallet["held_usd"] == "0.02"
    assert wallet["synthesis_held_usd"] == "0.01"
    latch.release()
    assert first_run.wait_until_ended().answer == "First."
    assert second_run.wait_until_ended().answer == "Second."


@pytest.mark.parametrize(("input_price", "allowance"), [(0, "0.15"), (1, "0.20")])
def test_five_runs_exhausting_one_allowance_each_get_an_answer(tenant, input_price, allowance):
    latch = Latch()
    wallet = tenant.project.wallet
    agent = tenant.create_agent(
        lambda body: replace(loop_with_max_usage(body), latch=latch), model={"price_in": input_price}
    )
    tenant.admin.request_json(f"wallets/{wallet.pk}/", "PATCH", allowance_usd=allowance)
    runs = [tenant.owner.start_run(agent) for _ in range(5)]
    latch.wait_for_requests(5)
    latch.release()
    outcomes = [(run.wait_until_ended().status, run.answer) for run in runs]
    assert outcomes == [("halted", "Here is what I found so far.")] * 5
    assert_wallet_balanced(wallet)
    assert wallet.spent_usd <= Decimal(allowance)


def test_five_runs_whose_results_exceed_synthesis_holds_each_get_an_answer(tenant):
    latch = Latch()
    wallet = tenant.project.wallet

    def request_large_results(body):
        if not body.get("tools"):
            return Reply("Here is what I found so far.", usage=None)
        calls = [("echo", {"text": f"{len(body['messages'])} {index} ", "times": 2000}) for index in range(3)]
        return Reply(calls=calls, usage=(100, 0, 1000), latch=latch)

    agent = tenant.create_agent(request_large_results, tools=["echo"])
    tenant.admin.request_json(f"wallets/{wallet.pk}/", "PATCH", allowance_usd="0.14")
    runs = [tenant.owner.start_run(agent) for _ in range(5)]
    latch.wait_for_requests(5)
    latch.release()
    outcomes = [(run.wait_until_ended().status, run.answer) for run in runs]
    assert outcomes == [("halted", "Here is what I found so far.")] * 5
    assert_wallet_balanced(wallet)


def test_synthesis_hold_is_released_on_park_and_kill(tenant, mock_server):
    latch = mock_server.create_latch()
    wallet = tenant.project.wallet
    run = tenant.start_run(
        call_tool("echo", text="a"),
        call_tool("read_remote", url=latch.url),
        tools=TOOLS_WITH_APPROVAL,
        model={"price_in": 0},
    )
    run.wait_until_parked()
    wallet.refresh_from_db()
    assert wallet.held_usd == 0
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    latch.wait_for_requests()
    wallet.refresh_from_db()
    assert wallet.held_usd == Decimal("0.01")
    assert wallet.synthesis_held_usd == Decimal("0.01")
    run.post_action("kill")
    assert_wallet_balanced(wallet)


def test_budget_halts_run_while_synthesis_is_affordable(tenant):
    run = tenant.run_agent(loop_with_max_usage, model={"price_in": 0}, limits={"usd": 0.045})
    assert run.status == "halted"
    assert run.answer == "Here is what I found so far."
    assert run.cost_usd == "0.04"
    assert "$0.0450 budget" in run.reason


def test_run_that_cannot_afford_first_step_sends_no_synthesis(tenant):
    run = tenant.run_agent(loop_on_calculator, limits={"usd": 0.015})
    assert run.status == "halted"
    assert run.answer is None
    assert tenant.script.requests == []
    assert "output cap" in run.reason


def test_default_run_budget_is_two_dollars_and_wallets_are_unlimited(tenant):
    assert tenant.run_agent(Reply("Done.")).limits["usd"] == "2"
    assert {wallet["limit_usd"] for wallet in tenant.owner.get_all("wallets/")} == {None}


@pytest.mark.parametrize("usage", [None, (0, 0, 0), (100, 0, 0), (100, 500, 20), (-5, 0, 20)])
def test_missing_or_invalid_usage_is_charged_at_reservation(tenant, usage):
    run = tenant.run_agent(Reply("Done.", usage=usage))
    (step,) = run.get_steps()
    assert run.status == "completed"
    assert run.unpriced_calls == 1
    assert run.cost_usd == "0"
    assert step["cost_usd"] is None
    assert_wallet_balanced(tenant.project.wallet)
    assert tenant.project.wallet.spent_usd == Decimal(step["reserved_usd"]) == Decimal(run.assumed_usd) > 0
    assert "+1 call without cost data" in tenant.owner.create_page_client().get(f"/runs/{run.ref}/").text


def test_rejected_request_is_free_but_truncated_stream_is_charged(tenant):
    run = tenant.run_agent(ErrorReply(503), Reply("Half a repl", break_after=2), Reply("Whole."))
    assert [step["cost_usd"] for step in run.get_steps()] == ["0", None, "0.0003"]
    assert run.answer == "Whole."
    assert run.unpriced_calls == 1
    assert_wallet_balanced(tenant.project.wallet)


def test_unpriced_model_runs_only_without_dollar_limit(tenant, mock_server):
    run = tenant.run_agent(loop_on_calculator, loop_on_calculator, Reply("Done."), model=NO_PRICE)
    assert run.status == "completed"
    assert run.unpriced_calls == 3
    assert run.limits["usd"] is None
    assert run.input_tokens == 300
    page = tenant.owner.create_page_client().get(f"/runs/{run.ref}/").text
    assert "+3 calls without cost data" in page
    assert "$0.0000" not in page

    budgeted_agent = tenant.create_agent(loop_on_calculator, model=NO_PRICE, limits={"usd": 1})
    assert "has no price" in tenant.owner.post("runs/", json={"agent": budgeted_agent, "goal": "Go."}).json()["detail"]

    latch = mock_server.create_latch()
    active_run = tenant.start_run(call_tool("read_remote", url=latch.url), loop_on_calculator, model=NO_PRICE)
    latch.wait_for_requests()
    tenant.set_wallet_limit(tenant.project.wallet, "5")
    latch.release()
    assert active_run.wait_until_ended().status == "halted"
    assert len(tenant.script.requests) == 1
    assert "has no price" in active_run.reason
    assert tenant.owner.post("runs/", json={"agent": run.agent, "goal": "Go."}).status_code == 400


def test_reservation_covers_multibyte_text(tenant):
    goal = "表🙂" * 2000
    run = tenant.run_agent(Reply("Done."), goal=goal, model={"price_out": 0})
    assert Decimal(run.get_steps()[0]["reserved_usd"]) * 10**6 > len(goal.encode())
