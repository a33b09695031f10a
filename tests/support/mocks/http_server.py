"""One local HTTP server that mocks model providers, web pages and the side effects of tools."""

import json
import threading
import time
import uuid
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.mocks import provider_streams
from tests.support.waiting import wait_until

MAX_BLOCK_SECONDS = 90
NOT_FOUND = (404, {})


class Latch:
    """Records each request, and blocks it until `release` is called. Without `blocking`, it only records.

    `requests` holds the query string of each request to the latch's URL, or None for a model request.
    """

    def __init__(self, blocking=True):
        self.requests = []
        self._released = threading.Event()
        if not blocking:
            self.release()

    def block(self, query=None):
        self.requests.append(query)
        self._released.wait(MAX_BLOCK_SECONDS)

    def wait_for_requests(self, min_count=1):
        wait_until(lambda: len(self.requests) >= min_count)

    def release(self):
        self._released.set()


@dataclass
class Reply:
    """A streamed model reply."""

    text: str = ""
    calls: list = field(default_factory=list)  # Pairs of a tool name and its arguments.
    usage: tuple | None = (100, 0, 20)  # Input tokens, the cached part of those, and output tokens.
    thinking: str = ""
    signature: str = "c2lnbmVkLXRob3VnaHQ="
    finish: str | None = None  # Overrides the finish reason.
    latch: Latch | None = None
    latch_after: int = 0  # The number of stream events that are sent before `latch` blocks.
    break_after: int | None = None  # The number of stream events that are sent before the connection closes.
    events: list | None = None  # Raw stream events, which replace the generated ones.


@dataclass
class ErrorReply:
    """An HTTP error response to a model request."""

    status: int
    message: str = "No."
    headers: dict = field(default_factory=dict)


def call_tool(tool, plan="", **arguments):
    """Return a reply with the text `plan` and one tool call."""
    return Reply(plan, [(tool, arguments)])


def loop_on_calculator(body):
    """Call the calculator on every turn, and answer only when the request offers no tools."""
    if not body.get("tools"):
        return Reply("Here is what I found so far.")
    return call_tool("calculator", "Adding.", expression=f"{len(body['messages'])} + 1")


def loop_with_max_usage(body):
    """Like `loop_on_calculator`, using the whole output cap. With free input, each request costs its reservation."""
    return replace(loop_on_calculator(body), usage=(100, 0, 1000))


class ModelScript:
    """Returns `replies` in order and repeats the last. A callable reply is called with the request body.

    `requests`, `headers` and `times` record each request's body, lower-cased headers and monotonic arrival time.
    """

    def __init__(self, base_url, replies):
        self.key = uuid.uuid4().hex
        self.replies = replies
        self.url = f"{base_url}/model/{self.key}"
        self.requests = []
        self.headers = []
        self.times = []
        self._lock = threading.Lock()

    def get_reply(self, body, headers):
        """Record a request, and return its index and its reply."""
        with self._lock:
            turn = len(self.requests)
            self.requests.append(body)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            self.times.append(time.monotonic())
        reply = self.replies[min(turn, len(self.replies) - 1)]
        if callable(reply):
            reply = reply(body)
        return turn, reply

    def get_tool_results(self, turn=-1):
        """Return the tool results in the history of the request at index `turn`."""
        return [message["content"] for message in self.requests[turn]["messages"] if message["role"] == "tool"]


class MockRequestHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.request_counts[path] += 1
        self.server.last_requests[path] = (self.path, self.headers, body)
        with suppress(ConnectionError):
            if path.startswith("/model/") and self.command == "POST":
                self.stream_reply(json.loads(body))
            elif path.startswith("/latch/"):
                self.server.latches[path.removeprefix("/latch/")].block(query)
                self.write_response(200, {}, b"done")
            else:
                self.write_response(*self.server.pages.get(path, NOT_FOUND))

    do_POST = do_GET

    def do_HEAD(self):
        status, headers, *_ = self.server.pages.get(self.path, NOT_FOUND)
        self.write_response(status, headers)

    def write_response(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def stream_reply(self, body):
        script = self.server.scripts[self.path.split("/")[2]]
        turn, reply = script.get_reply(body, self.headers)
        if isinstance(reply, ErrorReply):
            error = json.dumps({"error": {"message": reply.message, "code": reply.status}}).encode()
            self.write_response(reply.status, {"Content-Type": "application/json", **reply.headers}, error)
            return
        self.write_response(200, {"Content-Type": "text/event-stream"})
        stream_events = provider_streams.get_stream_format(self.path)
        for index, event in enumerate(reply.events or stream_events(reply, turn)):
            if reply.latch and index == reply.latch_after:
                reply.latch.block()
            if index == reply.break_after:
                return
            self.wfile.write(provider_streams.encode_event(event))


class MockServer(ThreadingHTTPServer):
    """`request_counts` and `last_requests` are keyed by path. A last request is its full path, headers and body."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockRequestHandler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.scripts = {}
        self.pages = {}
        self.latches = defaultdict(Latch)
        self.request_counts = Counter()
        self.last_requests = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def create_script(self, *replies):
        script = ModelScript(self.url, replies)
        self.scripts[script.key] = script
        return script

    def add_page(self, body=b"", status=200, path=None, **headers):
        """Serve a fixed response and return its URL. An underscore in a header name stands for a hyphen."""
        path = path or f"/page/{uuid.uuid4().hex}"
        self.pages[path] = (status, {name.replace("_", "-"): value for name, value in headers.items()}, body)
        return self.url + path

    def create_latch(self, blocking=True):
        """Return a latch with a `url`, for the `write_remote` and `read_remote` tools to request."""
        key = uuid.uuid4().hex
        latch = Latch(blocking)
        latch.url = f"{self.url}/latch/{key}"
        self.latches[key] = latch
        return latch
