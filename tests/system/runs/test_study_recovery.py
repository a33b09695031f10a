"""Studies across a worker crash."""

from tests.support.scenarios import studies
from tests.support.scenarios.studies import (
    call_delegate,
    call_evaluate,
    call_record_verdict,
    call_state_hypothesis,
    get_tool_outputs,
)
from tests.support.waiting import wait_until


def test_worker_crash_loses_no_row_and_repeats_no_evaluation_or_verdict(tenant, server, mock_server):
    latch = mock_server.create_latch()
    code = f"""
        from urllib.request import urlopen
        def evaluate(x: float):
            if x == 2:
                urlopen("{latch.url}")
            return {{"y": x, "ok": 1}}
    """
    name = studies.create_study(
        tenant,
        call_state_hypothesis(),
        call_delegate(call_evaluate(1, 2, 3)),
        call_record_verdict(1, "inconclusive", 0.5, "worker.1"),
        code=code,
    )
    tenant.set_grants(name, hosts=[mock_server.address])
    run = tenant.owner.start_run(name, "")
    latch.wait_for_requests()
    wait_until(lambda: run.get_list("rows"))
    server.restart("Worker 1")
    assert run.wait_until_ended(90).status == "completed"
    assert len(latch.requests) == 1
    assert [row["inputs"] for row in run.get_list("rows")] == [{"x": 1}, {"x": 2}]
    assert "cut off" in run.get_list("rows")[1]["error"]
    assert get_tool_outputs(run, "evaluate")[0].startswith("Outcome unknown")
    assert [len(hypothesis["history"]) for hypothesis in run.get_list("hypotheses")] == [2]
