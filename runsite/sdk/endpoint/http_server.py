"""The endpoint's HTTP server. It forwards each request over the pipe, so the request is recorded like any other."""

import json
import os
import secrets
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import ModuleType
from typing import Any

from runsite.sdk.endpoint import chat_completions, responses
from runsite.sdk.errors import AgentError
from runsite.sdk.protocol import Json, ModelReply
from runsite.sdk.streaming import TextStream
from runsite.sdk.turn import Turn

WIRE_FORMATS = {"/v1/chat/completions": chat_completions, "/v1/responses": responses}
# The endpoint needs a key because a trusted host shares the loopback interface with the machine's other users.
API_KEY = f"rs_{secrets.token_urlsafe(32)}"


class EndpointServer(ThreadingHTTPServer):
    request_queue_size = 128


def start_endpoint() -> None:
    """Serve on a loopback port, and point OpenAI clients at it through the environment."""
    server = EndpointServer(("127.0.0.1", 0), EndpointHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"127.0.0.1:{server.server_port}"
    url = f"http://{address}/v1"
    inherited_no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    no_proxy = f"{address},{inherited_no_proxy}" if inherited_no_proxy else address
    os.environ.update(
        OPENAI_BASE_URL=url, OPENAI_API_BASE=url, OPENAI_API_KEY=API_KEY, NO_PROXY=no_proxy, no_proxy=no_proxy
    )


class EndpointHandler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        authorization = self.headers.get("Authorization", "")
        wire_format = WIRE_FORMATS.get(self.path.partition("?")[0])
        turn = Turn.current
        with suppress(ConnectionError):
            if not secrets.compare_digest(authorization.encode(), f"Bearer {API_KEY}".encode()):
                self._send_error(401, "Leave the key out, so that the client takes it from OPENAI_API_KEY.")
            elif wire_format is None:
                self._send_error(404, f"Runsite's endpoint serves only POST {' and '.join(WIRE_FORMATS)}.")
            elif turn is None:
                self._send_error(400, "A model can be asked only during a turn, and not while the agent is imported.")
            else:
                try:
                    self._forward_request(turn, wire_format, json.loads(content))
                except AgentError as error:
                    # Clients do not retry a 400, and the worker has already retried.
                    self._send_error(400, str(error))
                except (ValueError, LookupError, TypeError, AttributeError) as error:
                    self._send_error(400, f"The request is malformed: {error!r}")

    do_GET = do_POST

    def _forward_request(self, turn: Turn, wire_format: ModuleType, body: dict[str, Json]) -> None:
        def record_usage(reply: ModelReply) -> ModelReply:
            turn.endpoint_usage = [
                total + tokens for total, tokens in zip(turn.endpoint_usage, reply["usage"], strict=True)
            ]
            return reply

        request = wire_format.parse_request(body) | {"by_endpoint": True, "stream": bool(body.get("stream"))}
        stream = TextStream(lambda on_text: turn.call("model", turn.innermost_stage, record_usage, on_text, **request))
        metadata = {
            "id": f"runsite-{secrets.token_hex(8)}",
            "created": int(time.time()),
            "model": body.get("model") or "",
        }
        if request["stream"]:
            self._send_events(wire_format.stream_events(metadata, stream))
        else:
            self._send_json(200, wire_format.build_response(metadata, stream.reply.result()))

    def _send_headers(self, status: int, media_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.end_headers()

    def _send_json(self, status: int, body: dict[str, Json]) -> None:
        self._send_headers(status, "application/json")
        self.wfile.write(json.dumps(body).encode())

    def _send_error(self, status: int, message: str) -> None:
        self._send_json(status, {"error": {"message": message, "type": "invalid_request_error"}})

    def _send_events(self, events: Iterable[dict[str, Json]]) -> None:
        self._send_headers(200, "text/event-stream")
        try:
            for event in events:
                type_line = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{type_line}data: {json.dumps(event)}\n\n".encode())
        except AgentError as error:
            self.wfile.write(f"data: {json.dumps({'error': {'message': str(error)}})}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")
