"""Idempotency keys and long polling under concurrent requests."""

from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from tests.support.clients import TOOLS_WITH_APPROVAL
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.waiting import wait_until


def test_concurrent_requests_with_one_idempotency_key_start_one_run(tenant):
    agent = tenant.create_agent(Reply("Ok."))

    def post_run(client, content=b"a,b"):
        request_options = {"data": {"agent": agent, "goal": "Go."}, "files": {"files": ("a.csv", content)}}
        return client.post("runs/", headers={"Idempotency-Key": "k"}, **request_options)

    with ThreadPoolExecutor(6) as executor:
        (ref,) = {response.json()["ref"] for response in executor.map(post_run, [tenant.owner] * 6)}
    assert [file["size"] for file in tenant.owner.get_all(f"runs/{ref}/artifacts/")] == [3]
    assert post_run(tenant.owner, b"a,c").status_code == 409
    assert post_run(tenant.create_user()).json()["ref"] != ref
    assert len(tenant.owner.get_all("runs/")) == 2


def test_long_poll_holds_no_thread_or_database_connection(tenant, server):
    run = tenant.start_run(call_tool("echo", text="x"), tools=TOOLS_WITH_APPROVAL).wait_until_parked()
    web_process = server.get_child("Daphne")
    thread_count = web_process.num_threads()
    socket_count = len(web_process.net_connections())

    def count_busy_connections():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE state IN ('active', 'idle in transaction')")
            return cursor.fetchone()[0]

    with ThreadPoolExecutor(60) as executor:
        long_polls = [
            executor.submit(tenant.owner.request_json, f"{run.path}events/?after={run.seq}&wait=55") for _ in range(60)
        ]
        wait_until(lambda: len(web_process.net_connections()) >= socket_count + 55)
        wait_until(lambda: web_process.num_threads() < thread_count + 10 and count_busy_connections() < 5)
        assert not any(long_poll.done() for long_poll in long_polls)
        run.post_action("notes", text="Wake up.")
        assert {long_poll.result()["results"][0]["kind"] for long_poll in long_polls} == {"note"}
