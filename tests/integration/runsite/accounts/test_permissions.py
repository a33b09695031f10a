"""Role-based visibility, auditing, login links, API tokens and CSRF."""

from datetime import timedelta

import httpx2
import pytest
from django.utils import timezone

from runsite.accounts.models import AuditEntry, LoginLink, Role
from tests.support.clients import ApiClient
from tests.support.mocks.http_server import Reply, call_tool


@pytest.fixture
def clients(tenant):
    members = [tenant.create_user(role) for role in (Role.VIEWER, Role.MEMBER, Role.ADMIN)]
    return [tenant.create_non_member(), *members[:2], tenant.owner, members[2], tenant.create_user(admin=True)]


@pytest.fixture
def record(tenant):
    run = tenant.run_agent(call_tool("artifact_write", name="a.md", content="A"), Reply("Done."))
    turn = tenant.owner.send_message(run.conversation, "And?").wait_until_ended()
    return run, turn, tenant.owner.get_all(f"{run.path}artifacts/")[0]["id"], run.get_messages()[1]["files"][0]["id"]


def test_run_lists_contain_only_visible_runs(tenant, clients, record):
    run, turn, *_ = record
    visible_ids = [
        [listed_run["id"] for listed_run in client.get_all(f"runs/?project={tenant.project}")] for client in clients
    ]
    assert visible_ids == [[], [run.id], [run.id], [turn.id, run.id], [run.id], [run.id]]
    assert run.ref not in clients[0].create_page_client().get("/").text


def test_admin_access_to_full_steps_is_audited_and_credentials_are_masked(tenant):
    secret = "sk-" + "x" * 40
    run = tenant.run_agent(call_tool("echo", text=secret), Reply("Done."))
    admin = tenant.create_user(Role.ADMIN)
    for response in (
        admin.get(f"{run.path}steps/"),
        admin.get(f"{run.path}events/"),
        admin.create_page_client().get(f"/runs/{run.ref}/"),
    ):
        assert secret not in response.text
        assert "***" in response.text
    run.get_steps()
    assert list(AuditEntry.objects.filter(target=run.ref).values_list("user", flat=True)) == [admin.user.pk]


def test_login_link_is_single_use_and_expires(tenant):
    login_url = tenant.owner.create_login_url()
    assert [httpx2.get(login_url, trust_env=False).status_code for _ in range(2)] == [302, 403]
    login_url = tenant.owner.create_login_url()
    LoginLink.objects.filter(user=tenant.owner.user).update(expires_at=timezone.now() - timedelta(seconds=1))
    assert httpx2.get(login_url, trust_env=False).status_code == 403


def test_token_is_shown_once_stored_hashed_and_revocable(tenant):
    page_client = tenant.owner.create_page_client()
    secret = page_client.post("/tokens/", data={"name": "laptop"}).text.split('id="secret">')[1].partition("<")[0]
    token = tenant.owner.user.tokens.get(name="laptop")
    assert secret not in page_client.get("/tokens/").text
    assert secret != token.digest
    assert ApiClient(tenant.url, secret).get("runs/").status_code == 200
    assert tenant.create_user().create_page_client().post(f"/tokens/{token.pk}/revoke/").status_code == 404
    page_client.post(f"/tokens/{token.pk}/revoke/")
    assert ApiClient(tenant.url, secret).get("runs/").status_code == 401


def test_forms_require_csrf_token_and_api_ignores_cookies(tenant):
    page_client = tenant.owner.create_page_client()
    del page_client.headers["X-CSRFToken"]
    assert page_client.post("/chats/new/", data={"agent": f"{tenant.project}/demo", "text": "Hi"}).status_code == 403
    assert page_client.get("/api/v1/runs/").status_code == 401
