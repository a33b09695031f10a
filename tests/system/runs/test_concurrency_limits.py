"""The default per-user share of a worker's run slots."""

from tests.support.clients import make_unique_name
from tests.support.mocks.http_server import Latch, Reply
from tests.support.waiting import wait_until


def test_one_user_cannot_fill_worker_by_default(tenant, server):
    latch = Latch()
    queue = make_unique_name("small")
    agent = tenant.create_agent(Reply("Hi.", latch=latch), launch={"queue": queue})
    owner_runs = [tenant.owner.start_run(agent) for _ in range(30)]
    with server.run_extra_worker(queue, RUNSITE_RUNS_PER_WORKER="12"):
        latch.wait_for_requests(10)
        member_run = tenant.create_user().start_run(agent)
        wait_until(lambda: member_run.refresh().status == "running")
        assert sum(run.refresh().status == "running" for run in owner_runs) == 10
        latch.release()
        assert {run.wait_until_ended().status for run in owner_runs} == {"completed"}
