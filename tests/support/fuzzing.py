"""Schemathesis hooks: most requests use existing rows, and every added model or MCP server points to the mock."""

import itertools
import os

import schemathesis

request_counter = itertools.count()


@schemathesis.hook
def before_call(context, case, kwargs):
    existing_values = {"id": os.environ["CONVERSATION"] if "conversations" in case.path else 1, "name": "demo"}
    if next(request_counter) % 4:
        case.path_parameters.update(
            {name: existing_values[name] for name in case.path_parameters if name in existing_values}
        )
    if "/models/" in case.path and isinstance(case.body, dict):
        case.body["base_url"] = os.environ["MOCK_URL"]
    if case.path.endswith("/runs/") and isinstance(case.body, dict) and next(request_counter) % 2:
        case.body |= {"agent": "demo", "project": "team"}
    if "/mcp-servers/" in case.path and isinstance(case.body, dict):
        case.body = {**case.body, "url": os.environ["MOCK_URL"]}
        case.body.pop("command", None)
    if case.query and "wait" in case.query:
        case.query["wait"] = 0.01
