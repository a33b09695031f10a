"""Files that agent code writes or presents are never silently changed or lost."""

from dataclasses import replace

from tests.support.clients import decide_approval, make_node
from tests.support.mocks.http_server import Latch, Reply, call_tool
from tests.support.waiting import wait_until


def download_files(tenant, run):
    return {file["name"]: tenant.owner.get(file["url"]).content for file in run.get_list("artifacts")}


def test_artifact_write_saves_bytes_unchanged(tenant):
    code = "def chat(message, session): return session.call('artifact_write', name='a.bin', content=bytes(range(256)))"
    assert download_files(tenant, tenant.run_agent(code=code)) == {"a.bin": bytes(range(256))}


def test_result_over_answer_limit_is_stored_whole_as_file(tenant):
    code = "def a(node): return {'out': 600_000}\ndef show(count): return 'ab' * count"
    run = tenant.owner.start_run(
        tenant.create_workflow(code, make_node("a", "out"), result="a.out", present="nodes:show")
    ).wait_until_ended()
    assert run.answer.endswith("All of it is in the file result.md.")
    assert download_files(tenant, run) == {"result.md": b"ab" * 600_000}


def test_only_dependent_nodes_may_write_same_filename(tenant):
    code = "def a(node):\n  node.write('out.txt', node.name)\n  return {'out': 1}\nb = a"
    parallel_run = tenant.owner.start_run(tenant.create_workflow(code, make_node("a", "out"), make_node("b", "out")))
    sequential_run = tenant.owner.start_run(
        tenant.create_workflow(code, make_node("a", "out"), make_node("b", "out", x="a.out"))
    )
    assert parallel_run.wait_until_ended().status == "failed"
    assert "both wrote out.txt" in parallel_run.reason
    assert {tenant.owner.get(file["url"]).content for file in parallel_run.get_list("artifacts")} == {b"a", b"b"}
    assert sequential_run.wait_until_ended().status == "completed"


def test_scratch_files_are_cleared_between_runs(tenant):
    code = """
    import os
    open("/tmp/created-on-import", "w").close()
    def chat(message, session):
        found = sorted(os.listdir("/tmp") + os.listdir("/dev/shm"))
        open(message.text, "w").close()
        return " ".join(found)
    """
    agent = tenant.create_agent(code=code)
    answers = [
        tenant.owner.start_run(agent, path).wait_until_ended().answer for path in ("/tmp/a", "/dev/shm/b", "/tmp/c")
    ]
    assert answers == ["created-on-import"] * 3


def test_second_parallel_delegation_writing_same_filename_gets_error(tenant):
    latch = Latch()

    def write_own_task(body):
        if body["messages"][-1]["role"] == "tool":
            return Reply(body["messages"][-1]["content"])
        return replace(call_tool("artifact_write", name="out.txt", content=str(body["messages"])), latch=latch)

    writer = tenant.create_agent(write_own_task)
    calls = [("delegate", {"agent": writer, "task": task, "wait": True}) for task in ("First.", "Second.")]
    run = tenant.start_run(Reply("", calls), Reply("Done."), delegates=[writer])
    latch.wait_for_requests(2)
    latch.release()
    assert len(run.wait_until_ended().get_list("artifacts")) == 1
    assert "so yours was not saved. Use another name." in str(tenant.script.get_tool_results())


def test_file_of_parallel_delegation_is_protected_after_parking(tenant):
    def write_own_task(body):
        if body["messages"][-1]["role"] == "tool":
            return Reply(body["messages"][-1]["content"])
        return call_tool("artifact_write", name="out.txt", content=str(body["messages"]))

    writer = tenant.create_agent(write_own_task, tools=[{"name": "artifact_write", "confirm": True}])
    calls = [("delegate", {"agent": writer, "task": task, "wait": True}) for task in ("First.", "Second.")]
    run = tenant.start_run(Reply("", calls), Reply("Done."), delegates=[writer])
    first_approval, second_approval = run.wait_until_parked().wait_for_pending("approvals", 2)
    decide_approval(tenant.owner, first_approval)
    wait_until(lambda: run.get_list("artifacts"))
    run.wait_until_parked()
    decide_approval(tenant.owner, second_approval)
    assert len(run.wait_until_ended().get_list("artifacts")) == 1
    assert "so yours was not saved. Use another name." in str(tenant.script.get_tool_results())
