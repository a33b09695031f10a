"""The admin console: read-only run records, wallets and users."""

from decimal import Decimal

import pytest

from chat.models import Message
from runs.models import LedgerEntry, Step
from runsite.accounts.models import AuditEntry
from tests.support.clients import make_unique_name
from tests.support.mocks.http_server import Reply, call_tool


@pytest.fixture
def admin_client(tenant):
    tenant.auditor = tenant.create_user(admin=True)
    return tenant.auditor.create_page_client()


def count_rows(response):
    assert response.status_code == 200
    return response.text.count('<th class="field-')


def test_runs_steps_messages_and_ledger_are_listed_filtered_and_searched(tenant, admin_client):
    marker = make_unique_name("café")
    run = tenant.run_agent(call_tool("echo", text=marker), Reply(f"Said {marker}."))
    expected_counts = {
        f"runs/run/?q={marker}&status__exact=completed": 1,
        f"runs/run/?q={marker}&status__exact=failed": 0,
        f"runs/step/?q={marker}": 2,
        f"runs/step/?q={run.ref}": 3,
        f"runs/step/?run__id__exact={run.id}&kind__exact=tool": 1,
        f"chat/message/?q={marker}&role__exact=assistant": 1,
        f"runs/ledgerentry/?q={run.ref}&kind__exact=attempt": 2,
    }
    assert {path: count_rows(admin_client.get(f"/admin/{path}")) for path in expected_counts} == expected_counts


def test_records_are_read_only_and_viewing_is_audited(tenant, admin_client):
    run = tenant.run_agent(call_tool("echo", text="a"), Reply("Done."))
    primary_keys = {
        "runs/run": run.id,
        "runs/step": Step.objects.filter(run=run.id).first().pk,
        "chat/message": Message.objects.filter(run=run.id).first().pk,
        "runs/ledgerentry": LedgerEntry.objects.filter(run=run.id).first().pk,
    }
    for table, pk in primary_keys.items():
        assert admin_client.get(f"/admin/{table}/{pk}/change/").status_code == 200
        for action in (f"{pk}/change/", f"{pk}/delete/", "add/"):
            assert admin_client.post(f"/admin/{table}/{action}", data={"post": "yes"}).status_code == 403
    assert AuditEntry.objects.filter(user=tenant.auditor.user, target=f"/admin/runs/run/{run.id}/change/").exists()


def test_wallet_limit_change_is_recorded_in_ledger_and_keeps_spending(tenant, admin_client):
    tenant.run_agent(Reply("Done."))
    wallet = tenant.project.wallet
    assert admin_client.post(f"/admin/accounts/wallet/{wallet.pk}/change/", data={"limit_usd": "-1"}).status_code == 200
    admin_client.post(f"/admin/accounts/wallet/{wallet.pk}/change/", data={"limit_usd": "5"})
    wallet.refresh_from_db()
    assert wallet.limit_usd == 5
    assert wallet.spent_usd == Decimal("0.0003")
    assert wallet.entries.get(kind="limit").user == tenant.auditor.user


def test_admin_adds_user_to_project_and_creates_login_link(tenant, admin_client):
    name = make_unique_name("new")
    inline = {"TOTAL_FORMS": 1, "INITIAL_FORMS": 0, "0-project": tenant.project.pk, "0-role": 2}
    form = {
        "username": name,
        "usable_password": "false",
        **{f"memberships-{key}": value for key, value in inline.items()},
    }
    assert admin_client.post("/admin/accounts/user/add/", data=form).status_code == 302
    user = tenant.project.memberships.get(user__username=name).user
    action = {"action": "make_login_links", "_selected_action": user.pk}
    assert f"{tenant.url}/login/" in admin_client.post("/admin/accounts/user/", data=action, follow_redirects=True).text
