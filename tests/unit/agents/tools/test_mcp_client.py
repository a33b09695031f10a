"""The MCP client against a scripted server: results, errors, sessions, names and schemas."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest
from jsonschema import Draft202012Validator

from agents.llm.providers import run_on_new_loop
from agents.tools.mcp.client import McpConnection, assign_names
from agents.tools.registry import ToolError, validate_against_schema
from tests.support.mocks.scripted_mcp_server import ScriptedMcpServer, create_text_result


@pytest.fixture
def mcp_server():
    with ScriptedMcpServer() as server:
        yield server


def create_entry(key="t", name="s_t", parameters=None):
    return {"name": name, "key": key, "group": "s", "parameters": parameters or {}, "read_only": True}


def create_connection(url="", parameters=None):
    secrets = json.dumps({"Authorization": "Bearer open-sesame"})
    return McpConnection(
        SimpleNamespace(url=url, api_key=secrets, confirm=False, tools=[create_entry(parameters=parameters)])
    )


def run_with_tool(mcp_server, scenario):
    """Run `scenario(call)`, where `call(**arguments)` calls the server's tool and returns its value."""

    async def run_scenario():
        connection = create_connection(mcp_server.url)
        (tool,) = connection.create_tools()

        async def call(**arguments):
            return (await tool.call(arguments, None)).value

        try:
            return await scenario(call)
        finally:
            connection.close()

    return run_on_new_loop(run_scenario())


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (create_text_result(""), ""),
        (create_text_result("Found 1.", structuredContent={"ids": [7]}), 'Found 1.\n{"ids": [7]}'),
        (create_text_result('{"ids":[7]}', structuredContent={"ids": [7]}), '{"ids":[7]}'),
        (create_text_result("7", structuredContent={"result": 7}), "7"),
        (create_text_result("", structuredContent={"ids": [7]}), {"ids": [7]}),
        (create_text_result("The key is open-sesame"), "The key is ***"),
    ],
)
def test_result_keeps_text_and_structured_content(mcp_server, response, expected):
    mcp_server.handle_call = lambda params: response
    assert run_with_tool(mcp_server, lambda call: call(workspace="an ordinary argument")) == expected


def test_empty_error_gets_default_message(mcp_server):
    mcp_server.handle_call = lambda params: {"result": {"content": [], "isError": True}}
    with pytest.raises(ToolError, match="reported an error, with no message"):
        run_with_tool(mcp_server, lambda call: call())


def test_json_rpc_error_without_message_reports_code(mcp_server):
    mcp_server.handle_call = lambda params: {"error": {"code": -32602, "message": ""}}
    with pytest.raises(ToolError, match="JSON-RPC error -32602"):
        run_with_tool(mcp_server, lambda call: call())


def test_json_rpc_error_fails_only_its_own_call(mcp_server):
    has_arrived = threading.Event()
    has_failed = threading.Event()

    def handle_call(params):
        if params["arguments"]["fails"]:
            has_arrived.wait(10)
            return {"error": {"code": -32602, "message": "Unknown city"}}
        has_arrived.set()
        has_failed.wait(10)
        return create_text_result("Done")

    async def call_in_parallel(call):
        slow_call = asyncio.create_task(call(fails=False))
        with pytest.raises(ToolError, match="Unknown city"):
            await call(fails=True)
        has_failed.set()
        return [await slow_call, await call(fails=False)]

    mcp_server.handle_call = handle_call
    assert run_with_tool(mcp_server, call_in_parallel) == ["Done", "Done"]
    assert len(mcp_server.session_ids) == 1


@pytest.mark.parametrize("expired_status", [404, 400])
def test_expired_session_is_reopened_once_and_each_call_runs_once(mcp_server, expired_status):
    async def call_after_expiry(call):
        await call()
        mcp_server.session_ids.clear()
        return await asyncio.gather(call(), call(), call())

    mcp_server.expired_status = expired_status
    assert run_with_tool(mcp_server, call_after_expiry) == ["t"] * 3
    assert len(mcp_server.calls) == 4
    assert len(mcp_server.session_ids) == 1


@pytest.mark.parametrize("earlier_call_count", [0, 1])
def test_401_reports_cause_without_secret(mcp_server, earlier_call_count):
    async def call_with_revoked_key(call):
        for _ in range(earlier_call_count):
            await call()
        mcp_server.error_status = 401
        with pytest.raises(ToolError, match=r"HTTP 401 Unauthorized.*credentials.*Rejected \*\*\*"):
            await call()
        mcp_server.error_status = None
        return await call()

    assert run_with_tool(mcp_server, call_with_revoked_key) == "t"


def test_colliding_names_become_distinct_and_stable():
    entries = [create_entry("a.b", "s_a_b"), create_entry("a_b", "s_a_b"), create_entry("long", "n" * 64)]
    named = assign_names(entries, taken={"n" * 64})
    names = [entry["name"] for entry in named]
    assert len({*names, "n" * 64}) == 4
    assert max(map(len, names)) == 64
    assert assign_names([*entries, create_entry("a/b", "s_a_b")], previous=named)[:3] == named


PAIR = {"type": "array", "items": [{"type": "string"}, {"$ref": "#/definitions/size"}], "additionalItems": False}
DRAFT_4 = {
    "$schema": "http://json-schema.org/draft-04/schema#",
    "definitions": {"size": {"type": "number", "minimum": 0, "exclusiveMinimum": True}},
    "properties": {"pair": PAIR, "id": {"type": "string", "required": True}, "unit": {}},
    "dependencies": {"unit": ["pair"]},
}
ALTERNATIVES = {
    "anyOf": [
        {"properties": {"kind": {"const": "id"}, "id": {"type": "integer"}}, "required": ["kind", "id"]},
        {
            "properties": {"kind": {"const": "range"}, "first": {"$ref": "#/anyOf/0/properties/id"}},
            "required": ["kind", "first"],
        },
    ]
}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (DRAFT_4, {"id": "a", "pair": ["x", 0.5]}, {"id": "a", "pair": ["x", 0]}),
        (DRAFT_4, {"id": "a"}, {"id": "a", "pair": ["x", 1, 2]}),
        (DRAFT_4, {"id": "a", "pair": [], "unit": 1}, {"id": "a", "unit": 1}),
        (DRAFT_4, {"id": "a"}, {}),
        ({"properties": {"a": {"$id": "#/properties/a", "type": "string"}}}, {"a": "x"}, {"a": 1}),
        ({"properties": {"a": {"$id": "#text", "type": "string"}, "b": {"$ref": "#text"}}}, {"b": "x"}, {"b": 1}),
        ({"properties": {"a": {"type": "string", "description": None}}, "required": None}, {"a": "x"}, {"a": 1}),
        ({"properties": {"a": {"type": ["null", "any"]}, "b": {"type": "float"}}, "required": ["b"]}, {"b": 0.5}, {}),
        (ALTERNATIVES, {"kind": "range", "first": 1}, {"kind": "id", "first": 1}),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"allOf": [{"required": ["x"]}]}}}, {"x": 1}, {}),
    ],
)
def test_schema_is_converted_to_draft_2020_object_and_fully_enforced(schema, valid, invalid):
    (tool,) = create_connection(parameters=schema).create_tools()
    offered = tool.schema["parameters"]
    Draft202012Validator.check_schema(offered)
    Draft202012Validator(offered).validate(valid)
    assert offered["type"] == "object"
    assert not offered.keys() & {"anyOf", "oneOf", "allOf", "$ref"}
    assert tool.validate(valid) == valid
    with pytest.raises(ToolError, match="Invalid arguments"):
        tool.validate(invalid)


def test_validation_skips_patterns_and_quadratic_comparisons():
    text = {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": "("}
    properties = {"text": text, "rows": {"uniqueItems": True}}
    schema = {"properties": properties, "patternProperties": {"(": {}}, "additionalProperties": False}
    arguments = {"text": "a", "other": 1, "rows": [{"n": n} for n in range(20_000)]}
    assert validate_against_schema(arguments, schema) == arguments
