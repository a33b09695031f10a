"""Origin checks, output escaping, secret redaction, auditing and request size limits."""

import io
import json
import socket
import zipfile

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from agents.models import Model
from runs.models import Step
from runsite.accounts.models import AuditEntry, Role
from tests.support.clients import make_unique_name
from tests.support.mocks.http_server import ErrorReply, Reply, call_tool
from tests.support.scenarios import studies
from tests.support.waiting import wait_until

INJECTION_TEXT = '"><script>alert(1)</script>\r\nX-Injected: 1\x1b[31m![a](http://127.0.0.1/a) [b](javascript:alert(1))'


def list_page_paths(run):
    tabs = ["overview/", "timeline/", "logs/", "logs/?log=tools", "setup/", "steps/", "report/"]
    if run.kind == "study":
        tabs += ["hypotheses/", "data/?part=store", "data/?part=funnel", "deliverable/"]
    selections = [*(f"tab={tab}" for tab in ("graph", "events", "state")), "card=1", "row=1", "hypothesis=1"]
    selections += [f"delegation={stage['id']}" for stage in run.get_list("stages")]
    list_paths = ["/runs/", "/notices/", "/usage/runs/", "/search/?q=script", f"/chats/{run.conversation}/"]
    return [
        *(f"/runs/{run.ref}/{tab}" for tab in tabs),
        *(f"/inspect/?inspect={run.ref}&{selection}" for selection in selections),
        *list_paths,
    ]


def test_forms_and_sockets_require_exact_origin(tenant):
    page_client = tenant.owner.create_page_client()
    port = int(tenant.url.rpartition(":")[2])
    cookie = {"Cookie": f"runsite_session={page_client.cookies['runsite_session']}"}

    def get_statuses_for_origin(origin):
        status = page_client.post("/tokens/", data={"name": "a"}, headers={"Origin": origin}).status_code
        try:
            with connect(f"ws://127.0.0.1:{port}/ws/", origin=origin, additional_headers=cookie, proxy=None):
                return status, 101
        except InvalidStatus as error:
            return status, error.response.status_code

    assert get_statuses_for_origin(tenant.url) == (200, 101)
    for origin in (f"https://127.0.0.1:{port}", f"http://127.0.0.1:{port + 1}", f"http://localhost:{port}", "null"):
        assert get_statuses_for_origin(origin) == (403, 403), origin


def test_injected_text_is_escaped_in_every_page_and_header(tenant):
    code = f"def evaluate(x: float):\n  return {{'y': x, 'ok': 1, {INJECTION_TEXT!r}: 1, 'text': {INJECTION_TEXT!r}}}"
    delegation = studies.call_delegate(
        studies.call_evaluate(1, notes=INJECTION_TEXT, namespace=INJECTION_TEXT[:60]), report=INJECTION_TEXT
    )
    turns = (
        studies.call_state_hypothesis(INJECTION_TEXT),
        delegation,
        studies.call_write_deliverable(f"print({INJECTION_TEXT!r})", headline=INJECTION_TEXT, prose=[INJECTION_TEXT]),
    )
    study = tenant.owner.start_run(studies.create_study(tenant, *turns, code=code), INJECTION_TEXT).wait_until_ended()
    name = 'a"; b=<script>.md'
    loop_run = tenant.run_agent(
        call_tool("artifact_write", INJECTION_TEXT, name=name, content=INJECTION_TEXT),
        Reply(INJECTION_TEXT),
        goal=INJECTION_TEXT,
    )
    page_client = tenant.owner.create_page_client()
    wait_until(lambda: "<mark>" in page_client.get("/search/?q=script").text)
    for path in (*list_page_paths(study), *list_page_paths(loop_run)):
        response = page_client.get(path)
        assert response.status_code == 200, path
        unescaped_fragments = [
            fragment
            for fragment in ("<script>alert", 'href="javascript', 'src="http', "\x1b")
            if fragment in response.text
        ]
        assert not unescaped_fragments, path
    headers = tenant.owner.get(loop_run.get_list("artifacts")[0]["url"]).headers
    assert headers["Content-Disposition"] == 'attachment; filename="a\\"; b=<script>.md"'
    assert "sandbox" in headers["Content-Security-Policy"]


def test_stored_keys_appear_in_no_page_log_export_or_step(tenant, server):
    key = make_unique_name("plainkey")
    secret = make_unique_name("plainsecret")
    code = "import os\ndef leak() -> str:\n  print(os.environ['S'])\n  return os.environ['S']\nTOOLS = [leak]"
    agent = tenant.create_agent(
        call_tool("leak"), ErrorReply(401, f"Bad key {key}."), model={"api_key": key}, code=code, toolbox="app:TOOLS"
    )
    tenant.set_secret(agent, "S", secret)
    run = tenant.owner.start_run(agent).wait_until_ended()
    admin = tenant.create_user(admin=True)
    assert "Bad key" in run.reason
    assert tenant.script.headers[0]["authorization"] == f"Bearer {key}"
    encrypted_key = Model.objects.get(pk=tenant.model["id"]).encrypted_key
    model_id = tenant.model["id"]
    page_client = admin.create_page_client()
    paths = [
        *list_page_paths(run),
        "/models/",
        f"/models/{model_id}/",
        f"/agents/{tenant.project}/{agent}/",
        "/audit/",
        "/metrics",
    ]
    paths += [f"/admin/runs/run/{run.id}/change/", f"/agents/{tenant.project}/{agent}/run/"]
    paths += [
        f"/admin/runs/step/{step}/{part}/"
        for step in Step.objects.filter(run=run.id, kind="model").values_list("pk", flat=True)
        for part in ("change", "request")
    ]
    texts = [page_client.get(path).raise_for_status().text for path in paths] + [server.output]
    texts += [
        admin.get(path).text for path in ("models/", *(run.path + part for part in ("steps/", "events/", "states/")))
    ]
    export = zipfile.ZipFile(io.BytesIO(admin.get(f"{run.path}export/").content))
    texts += [export.read(name).decode() for name in export.namelist()]
    leaks = [
        text[:200] for text in texts if any(sensitive_value in text for sensitive_value in (key, secret, encrypted_key))
    ]
    assert not leaks


def test_audit_log_records_model_secret_wallet_and_user_changes(tenant):
    admin = tenant.create_user(admin=True)
    agent = tenant.create_agent(Reply("Hi."))
    model_path = f"models/{tenant.model['id']}/"
    admin.request_json(model_path, "PATCH", api_key="a-new-key")
    admin.request_json(f"agents/{agent}/secrets/", name="S", value="a-long-value")
    admin.request_json(f"wallets/{tenant.project.wallet.pk}/top-up/", amount_usd=1)
    admin.delete(model_path)
    form = {"username": tenant.owner.user.username, "memberships-TOTAL_FORMS": 0, "memberships-INITIAL_FORMS": 0}
    admin.create_page_client().post(f"/admin/accounts/user/{tenant.owner.user.pk}/change/", data=form)
    entries = list(AuditEntry.objects.filter(user=admin.user).order_by("pk").values_list("action", "target"))[1:]
    assert [action for action, _ in entries] == [
        "changed the model",
        "set the secret",
        "topped up",
        "removed the model",
        "changed the user",
    ]
    assert entries[0][1].endswith(": key")
    assert "Active" in entries[-1][1]
    audit_page = tenant.create_user(Role.ADMIN).create_page_client().get(f"/projects/{tenant.project}/audit/").text
    assert "set the secret" in audit_page
    assert "the model" not in audit_page


@pytest.mark.parametrize(
    ("body", "status", "expected_error"),
    [
        (b"[" * 100_000, 400, "not valid JSON"),
        (b'{"name": "' + b"a" * 5 * 2**20 + b'"}', 413, "at most 4 MB"),
        (json.dumps({"files": {"config.yaml": "name: " + "[" * 50}}), 400, "nested more than 20"),
        (json.dumps({"files": {"config.yaml": "a: &a [1]\nb: *a"}}), 400, "Aliases"),
        (json.dumps({"files": dict.fromkeys(map(str, range(201)), "")}), 413, "at most 200 files"),
    ],
    ids=["json nesting", "size", "yaml nesting", "yaml aliases", "file count"],
)
def test_input_over_limit_is_rejected_with_the_limit(tenant, body, status, expected_error):
    response = tenant.owner.post("agents/", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status
    assert expected_error in response.json()["detail"]


def test_oversized_request_is_rejected_before_body_is_read(tenant, server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as client_socket:
        client_socket.sendall(b"POST /login/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000000\r\n\r\n")
        assert b"at most 254 MB" in client_socket.recv(1000)
    response = tenant.owner.create_page_client().post("/chats/new/", data={"text": "a" * 5 * 2**20})
    assert response.status_code == 413
    assert "at most 4 MB" in response.text
