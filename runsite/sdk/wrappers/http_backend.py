"""The wrapper for an agent that is served over HTTP, in any language."""

import base64
import json
import urllib.error
import urllib.request
from collections.abc import Iterator
from typing import Any

from runsite.sdk.errors import AgentError
from runsite.sdk.message import Message
from runsite.sdk.protocol import Json
from runsite.sdk.session import Session
from runsite.sdk.wrappers.recording import FrameworkRecorder, disable_replay


def from_http(url: str, *, headers: dict[str, str] | None = None) -> Any:
    """Post each turn to `url` as JSON. The response is one JSON object, or several as JSON Lines or SSE."""

    @disable_replay
    def chat(message: Message, session: Session) -> Iterator[str]:
        files = [
            {"name": file.name, "media_type": file.media_type, "base64": base64.b64encode(file.read_bytes()).decode()}
            for file in message.attachments
        ]
        body: Json = {"text": message.text, "attachments": files, "history": session.history, "state": session.state}
        body |= {"session_id": session.id, "run_id": session.run_id, "user": session.user}
        recorder = FrameworkRecorder(session)
        for event in map(_drop_nulls, _post_turn(url, headers or {}, body)):
            if "error" in event:
                raise AgentError(str(event["error"]))
            for call in map(_drop_nulls, event.get("tool_calls", ())):
                recorder.begin_call(id(call), call["name"], call.get("arguments", {})).result()
                error = AgentError(call["error"]) if "error" in call else None
                recorder.end_call(id(call), call.get("result"), error).result()
            usage = event.get("usage")
            if usage:
                recorder.record_usage(usage.get("model"), usage.get("input_tokens"), usage.get("output_tokens"))
            session.state = event.get("state", session.state)
            yield event.get("text", "")

    return chat


def _drop_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _post_turn(url: str, headers: dict[str, str], body: Json) -> Iterator[Json]:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    for name, value in headers.items():
        request.add_unredirected_header(name, value)
    try:
        with urllib.request.urlopen(request) as response:
            content_type = response.headers.get_content_type()
            if content_type == "text/event-stream":
                yield from (json.loads(line[5:]) for line in response if line.startswith(b"data:") and b"{" in line)
            elif content_type in ("application/x-ndjson", "application/jsonl"):
                yield from (json.loads(line) for line in response if line.strip())
            else:
                yield json.load(response)
    except urllib.error.HTTPError as error:
        raise AgentError(f"The agent's backend answered {error.code}.") from error
    except OSError as error:
        raise AgentError("The agent's backend cannot be reached.") from error
    except ValueError as error:
        raise AgentError("The agent's backend did not answer in JSON.") from error
