"""A node that waits for a user releases its host, so a fan-out wider than the host pool still parks."""

from runs.models import Run
from tests.support.clients import decide_approval, make_node, make_unique_name
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.waiting import wait_until

NODES_CODE = """
def items(node): return {"out": [1, 2]}
def left(node):
    node.log("asking")
    with node.stage("review"):
        return {"out": node.approve("send", item=node.inputs["item"])["item"]}
right = left
"""
TOOLBOX_CODE = "def send(): return 'Sent.'\nregistry = [send]"


def reply_by_turn(body):
    return Reply("Done.") if body["messages"][-1]["role"] == "tool" else call_tool("send")


def test_fan_out_wider_than_host_pool_opens_all_approvals_and_parks(tenant, server):
    sender = tenant.create_agent(
        reply_by_turn, code=TOOLBOX_CODE, toolbox="app:registry", tools=[{"name": "send", "confirm": True}]
    )
    fan_out = {"item": "items.out", "each": "item", "concurrency": 30}
    nodes = [make_node("items", "out"), make_node("left", "out", **fan_out), make_node("right", "out", **fan_out)]
    nodes.append(make_node("agents", agent=sender, goal="Send {item}.", **fan_out))
    queue = make_unique_name("narrow")
    with server.run_extra_worker(queue, RUNSITE_HOSTS_PER_WORKER="2"):
        run = tenant.owner.start_run(
            tenant.create_workflow(NODES_CODE, *nodes, result="left.out", launch={"queue": queue})
        )
        first_approval, *other_approvals = run.wait_until_parked().wait_for_pending("approvals", 6)
        decide_approval(tenant.owner, first_approval)
        assert len(run.wait_until_parked().wait_for_pending("approvals")) == 5
        for approval in other_approvals:
            decide_approval(tenant.owner, approval)
        assert run.wait_until_ended().status == "completed", run.reason
    assert run.answer.split() == ["[", "1,", "2", "]"]
    assert len([event for event in run.get_events() if event["kind"] == "output"]) == 4


def test_clock_pauses_while_non_replayable_items_hold_all_hosts(tenant, server):
    nodes = [make_node("items", "out"), make_node("left", "out", item="items.out", each="item", concurrency=2)]
    queue = make_unique_name("narrow")
    with server.run_extra_worker(queue, RUNSITE_HOSTS_PER_WORKER="1"):
        run = tenant.owner.start_run(
            tenant.create_workflow(NODES_CODE, *nodes, result="left.out", replay=False, launch={"queue": queue})
        )
        for _ in range(2):
            (approval,) = run.wait_for_pending("approvals")
            wait_until(lambda: Run.objects.get(pk=run.id).running_since is None)
            decide_approval(tenant.owner, approval)
        assert run.wait_until_ended().status == "completed", run.reason
