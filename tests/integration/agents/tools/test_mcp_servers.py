"""MCP tools, tested against a server built on the official SDK."""

import base64
import subprocess
import sys

import pytest
from PIL import Image

from tests.support.clients import decide_approval, make_unique_name
from tests.support.documents import encode_image
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.mocks.scripted_mcp_server import ScriptedMcpServer
from tests.support.server import ROOT, find_free_port
from tests.support.waiting import wait_until

COMMAND = [sys.executable, str(ROOT / "tests/support/mocks/sdk_mcp_server.py")]


@pytest.fixture(params=["stdio", "http"])
def notes_server(request, tenant):
    entry = {"name": make_unique_name("n")}
    if request.param == "stdio":
        yield tenant.admin.request_json("mcp-servers/", **entry, command=" ".join(COMMAND))["name"]
        return
    port = find_free_port()
    with subprocess.Popen([*COMMAND, str(port)], stderr=subprocess.DEVNULL) as process:
        entry["url"] = f"http://127.0.0.1:{port}/mcp"
        try:
            wait_until(lambda: tenant.admin.post("mcp-servers/", json=entry).is_success)
            yield entry["name"]
        finally:
            process.kill()


def test_only_tools_without_read_only_hint_require_approval(tenant, notes_server):
    replies = (
        call_tool(f"{notes_server}_list_variables", names=["NOTHING"]),
        call_tool(f"{notes_server}_add_note", text="a"),
        Reply("Done."),
    )
    run = tenant.start_run(*replies, tools=[notes_server])
    (approval,) = run.wait_for_pending("approvals")
    assert approval["tool"] == f"{notes_server}_add_note"
    assert decide_approval(tenant.owner, approval, arguments={"text": 1}).status_code == 400
    decide_approval(tenant.owner, approval)
    assert run.wait_until_ended().answer == "Done."
    assert tenant.script.get_tool_results() == ["none", "1 kept"]


def test_stdio_server_gets_only_its_secrets_and_crash_fails_one_call(tenant):
    entry = {
        "name": make_unique_name("n"),
        "command": " ".join(COMMAND),
        "secrets": {"NOTES_KEY": "open-sesame"},
        "confirm": False,
    }
    assert tenant.owner.post("mcp-servers/", json=entry).status_code == 403
    name = tenant.admin.request_json("mcp-servers/", **entry)["name"]
    code = f"""
    from runsite.sdk import ToolFailed
    def chat(message, session):
        try:
            session.call("{name}_add_note", text="crash")
        except ToolFailed:
            kept = [session.call("{name}_add_note", text="a") for _ in range(2)]
        return f"{{kept}} " + session.call("{name}_list_variables", names=["NOTES_KEY", "RUNSITE_DATA"])
    """
    run = tenant.run_agent(code=code, tools=[f"{name}_add_note", f"{name}_list_variables"])
    assert run.answer == "['1 kept', '2 kept'] NOTES_KEY"
    assert "open-sesame" not in tenant.admin.get("mcp-servers/").text


def test_unreachable_server_is_not_added(tenant):
    page_client = tenant.create_user(admin=True).create_page_client()
    rejected = page_client.post(
        "/models/mcp/", data={"name": "absent", "target": "/no/such/program"}, headers={"HX-Request": "true"}
    )
    assert "Could not list the tools of absent" in rejected.text
    assert "absent" not in page_client.get("/models/mcp/").text


def test_images_and_tools_with_colliding_names_reach_model(tenant):
    data = base64.b64encode(encode_image(Image.new("RGB", (4, 4)), "PNG")).decode()
    schema = {"type": "object", "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}
    with ScriptedMcpServer() as server:
        server.tools = [{"name": name, "inputSchema": schema} for name in ("take.shot", "take_shot")]
        server.handle_call = lambda params: {
            "result": {"content": [{"type": "image", "data": data, "mimeType": "image/png"}]}
        }
        name = tenant.admin.request_json("mcp-servers/", name=make_unique_name("n"), url=server.url, confirm=False)[
            "name"
        ]

        def call_every_tool(body):
            return Reply(calls=[(tool["name"], {"a": 1}) for tool in body["tools"] if tool["name"].startswith(name)])

        run = tenant.run_agent(
            call_every_tool, Reply("Seen."), tools=[name], model={"provider": "anthropic", "api_key": "k"}
        )
    assert run.get_step_statuses("tool") == ["completed", "completed"]
    assert [params["name"] for params in server.calls] == ["take.shot", "take_shot"]
    assert not any("anyOf" in tool["input_schema"] for tool in tenant.script.requests[0]["tools"])
    assert data in str(tenant.script.requests[1]["messages"][-1])
