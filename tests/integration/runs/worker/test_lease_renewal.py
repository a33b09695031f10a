"""Batched lease renewal."""

from runs.models import Run
from runs.services import leases
from tests.support.mocks.http_server import Latch, Reply


def test_leases_are_renewed_in_batches_and_only_by_their_holder(tenant, monkeypatch):
    latch = Latch()
    agent = tenant.create_agent(lambda body: Reply("Done.", latch=latch))
    runs = [tenant.owner.start_run(agent) for _ in range(5)]
    latch.wait_for_requests(5)
    epochs = dict(Run.objects.filter(project=tenant.project).values_list("pk", "epoch"))
    epochs[runs[2].id] -= 1
    monkeypatch.setattr(leases, "RENEW_BATCH_SIZE", 2)
    assert leases.renew_leases(None, [], epochs).keys() == epochs.keys() - {runs[2].id}
    latch.release()
    assert [run.wait_until_ended().answer for run in runs] == ["Done."] * 5
