"""Large inputs do not delay the web process's other requests."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from websockets.sync.client import connect

from tests.support.mocks.http_server import Latch, Reply

MAX_LATENCY_SECONDS = 1.5
TABLE = "| a | b | c | d | e | f |\n|-|-|-|-|-|-|\n" + "".join(
    f"| {index} | *a* | b | c | d | e |\n" for index in range(6100)
)


@contextmanager
def assert_stays_responsive(user_client):
    client = user_client.create_page_client()
    finished = threading.Event()
    client.get("/inbox/")

    def measure_latencies():
        latencies = []
        while not finished.wait(0.02):
            started_at = time.monotonic()
            client.get("/inbox/").raise_for_status()
            latencies.append(time.monotonic() - started_at)
        return latencies

    with ThreadPoolExecutor() as executor:
        measurement = executor.submit(measure_latencies)
        try:
            yield
        finally:
            finished.set()
    print(f"Maximum latency: {max(measurement.result()):.3f} s")
    assert max(measurement.result()) < MAX_LATENCY_SECONDS


def create_text_events(parts):
    deltas = [{"choices": [{"index": 0, "delta": {"content": part}}]} for part in parts]
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    events = [*deltas, {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage}]
    return [{"id": "a", "object": "chat.completion.chunk", "created": 1, "model": "m", **event} for event in events]


def test_streamed_table_is_rendered_incrementally_off_event_loop(tenant):
    latch = Latch()
    events = create_text_events([TABLE, "| last | row |\n"])
    run = tenant.start_run(Reply(events=events, latch=latch, latch_after=1), mode="chat")
    client = tenant.owner.create_page_client()
    headers = {"Cookie": f"runsite_session={client.cookies['runsite_session']}"}
    url = f"{tenant.url.replace('http', 'ws')}/ws/"
    with (
        assert_stays_responsive(tenant.create_user()),
        connect(url, origin=tenant.url, additional_headers=headers, proxy=None, max_size=None) as socket,
    ):
        socket.send(json.dumps([{"follow": "run", "key": str(run.id), "cursor": "0"}]))
        while "<td>6099</td>" not in socket.recv(60):
            pass
        latch.release()
        while "outcome" not in (frame := socket.recv(60)) or "<td>last</td>" not in frame:
            assert "<td>0</td>" not in frame
        with ThreadPoolExecutor() as executor:
            responses = list(executor.map(client.get, [f"/chats/{run.conversation}/"] * 4))
    assert all(response.text.count("<tr>") == 6102 for response in responses)


def test_large_module_is_validated_outside_web_process(tenant, server):
    source = "".join(f"def f{index}(a):\n    return [a + {index} for a in a]\n" for index in range(10_000))
    agent = tenant.create_agent(Reply("Unused."), code="def chat(): pass")
    client = tenant.owner.create_page_client()
    web_process = server.get_child("Daphne")
    client.get(f"/agents/{tenant.project}/{agent}/setup/")
    cpu_seconds_before = web_process.cpu_times().user
    draft = {"path": "app.py", "text": source, "base": 1}
    response = client.post(f"/agents/{tenant.project}/{agent}/draft/", data=draft)
    assert web_process.cpu_times().user - cpu_seconds_before < 0.8
    assert "No problems" in response.text
