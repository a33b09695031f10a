"""The wallet and usage pages."""

import csv
import io
from decimal import Decimal

from playwright.sync_api import expect

from runsite.accounts.models import Role
from tests.support.mocks.http_server import ErrorReply, Latch, Reply, call_tool
from tests.support.waiting import wait_until


def get_usage_rows(client, **query):
    return list(csv.DictReader(io.StringIO(client.create_page_client().get("/usage/csv/", params=query).text)))


def test_wallet_page_separates_held_and_spent_and_top_up_unblocks_run(tenant, open_page):
    tenant.set_wallet_limit(tenant.project.wallet, "0.001")
    latch = Latch()
    run = tenant.run_agent(Reply("Hi.", latch=latch))
    page = open_page(tenant.create_user(admin=True).create_login_url(), f"/wallets/{tenant.project.wallet.pk}/")
    for amount, selector in (("1,5", ".error-message:visible"), (" $1,000.50", ".notice")):
        page.get_by_label("Top-up").fill(amount)
        page.get_by_role("button", name="Top up").click()
        expect(page.locator(selector)).to_be_visible()
    assert run.status == "halted"
    assert run.post_action("continue")
    latch.wait_for_requests()
    page.reload()
    available, held, spent = (
        Decimal(text.strip("$").replace(",", "")) for text in page.locator(".amount").all_inner_texts()
    )
    assert available + held == Decimal("1000.501")
    assert held > 0
    assert spent == 0
    latch.release()


def test_usage_totals_match_for_every_grouping_and_link_to_runs_by_cost(tenant, open_page):
    delegate = tenant.create_agent(Reply("Helped."), model={"price_out": 100})
    expensive_model = tenant.model["name"]
    other_member = tenant.create_user()
    lead_run = tenant.run_agent(
        call_tool("delegate", agent=delegate, task="Help."), Reply("Done."), delegates=[delegate], goal="Lead."
    )
    cheap_model = tenant.model["name"]
    private_run = other_member.start_run(lead_run.agent, "My secret.", mode="chat").wait_until_ended()
    failed_run = tenant.run_agent(ErrorReply(400), goal="Fail.")
    admin = tenant.create_user(Role.ADMIN)
    total = sum(Decimal(run.cost_usd) for run in (lead_run, private_run, failed_run))
    wait_until(
        lambda: [row["runs"] for row in get_usage_rows(admin)] == ["3"] and get_usage_rows(admin)[0]["calls"] == "5"
    )
    for grouping in ("day", "person", "agent", "model"):
        assert sum(Decimal(row["cost_usd"]) for row in get_usage_rows(admin, by=grouping)) == total == Decimal("0.0030")
    assert [(row["model"], row["calls"], row["failed_runs"]) for row in get_usage_rows(admin, by="model")] == [
        (expensive_model, "1", "0"),
        (cheap_model, "3", "0"),
        (tenant.model["name"], "1", "1"),
    ]
    assert [row["runs"] for row in get_usage_rows(tenant.owner)] == ["2"]
    assert get_usage_rows(tenant.create_non_member()) == []
    page = open_page(admin.create_login_url(), "/usage/")
    page.locator(".days a").click()
    expect(page.locator(".listing .grow")).to_have_text(["Lead.", "A private run", "Fail."])
    page.goto("/usage/?by=person")
    page.locator("tbody tr").first.locator("[href$=failed]").click()
    expect(page.locator(".listing .grow")).to_have_text(["Fail."])
