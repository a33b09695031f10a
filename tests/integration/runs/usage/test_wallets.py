"""Wallet allowances, top-ups and usage totals."""

import csv
import io
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from importlib import import_module

from django.db import connection, transaction
from django.db.models import F
from hypothesis import example, given, settings
from hypothesis import strategies as st

from runs.models import Step, Usage
from runs.usage import wallets
from runsite.accounts.models import AuditEntry, Project, Wallet
from runsite.lib.formatting import format_usd
from tests.support.clients import make_unique_name
from tests.support.mocks.http_server import Latch, Reply, call_tool
from tests.support.waiting import wait_until


def test_allowance_resets_monthly_and_top_ups_persist(tenant):
    path = f"wallets/{tenant.project.wallet.pk}/"
    wallet_query = Wallet.objects.filter(project=tenant.project)

    def spend_and_renew(amount_usd):
        wallet_query.update(spent_usd=wallet_query.get().spent_usd + amount_usd, renews_on=date(2020, 1, 1))
        return wait_until(lambda: wallet_query.get().renews_on.year > 2020 and wallet_query.get()).available_usd

    tenant.admin.request_json(path, "PATCH", allowance_usd=10)
    assert tenant.admin.request_json(f"{path}top-up/", amount_usd=5)["available_usd"] == "15"
    assert [spend_and_renew(4), spend_and_renew(12)] == [15, 13]
    assert tenant.admin.request_json(path, "PATCH", allowance_usd=20)["available_usd"] == "23"
    assert wallet_query.get().renews_on.day == 1
    assert AuditEntry.objects.filter(project=tenant.project).count() == 3
    assert tenant.admin.post(f"{path}top-up/", json={"amount_usd": 0}).status_code == 400


@dataclass
class WalletModel:
    """The documented rules, as two balances in cents. `allowance_left` is None while there is no limit."""

    allowance: int | None = None
    allowance_left: int | None = None
    top_ups: int = 0
    allowance_used: int | None = None  # None if no allowance was in effect this month.

    def get_available(self):
        return None if self.allowance_left is None else self.allowance_left + self.top_ups

    def spend(self, amount):
        if self.allowance_left is not None:
            from_top_ups = min(max(amount - self.allowance_left, 0), self.top_ups)
            self.top_ups -= from_top_ups
            amount -= from_top_ups
            self.allowance_left = max(self.allowance_left - amount, 0)
        if self.allowance_used is not None:
            self.allowance_used += amount

    def top_up(self, amount):
        self.allowance_left = self.allowance_left or 0
        self.top_ups += amount

    def set_allowance(self, amount):
        self.allowance = amount
        if amount is not None:
            self.allowance_used = self.allowance_used or 0
            self.allowance_left = max(amount - self.allowance_used, 0)

    def remove_limit(self, _):
        self.allowance = None
        self.allowance_left = None
        self.top_ups = 0

    def begin_month(self, _):
        self.allowance_used = None
        self.set_allowance(self.allowance)


def apply_operation(wallet_id, name, cents, user):
    row = Wallet.objects.filter(pk=wallet_id)
    amount = None if cents is None else Decimal(cents) / 100
    if name == "spend":
        row.update(spent_usd=F("spent_usd") + amount)
    elif name == "remove_limit":
        wallets.set_limit(wallet_id, None, user=user)
    elif name == "begin_month":
        row.update(period_ends_on=date(2020, 1, 1))
        row.exclude(renews_on=None).update(renews_on=date(2020, 1, 1))
        wallets.renew_due_allowances()
    else:
        getattr(wallets, name)(wallet_id, amount, user=user)


OPERATIONS = st.one_of(
    st.tuples(st.sampled_from(["spend", "top_up"]), st.integers(1, 40)),
    st.tuples(st.just("set_allowance"), st.integers(0, 40)),
    st.tuples(st.sampled_from(["set_allowance", "remove_limit", "begin_month"]), st.none()),
)


def test_any_sequence_of_wallet_operations_gives_documented_balance(tenant):
    @settings(max_examples=50)
    @given(st.lists(OPERATIONS, min_size=4, max_size=12))
    @example([("set_allowance", 30), ("spend", 28), ("top_up", 25), ("set_allowance", 5), ("set_allowance", 30)])
    @example([("set_allowance", 30), ("spend", 28), ("set_allowance", None), ("set_allowance", 30)])
    @example([("set_allowance", 30), ("spend", 20), ("remove_limit", None), ("spend", 5), ("set_allowance", 30)])
    def check_operations(operations):
        wallet = Project.objects.create(name=make_unique_name("project")).wallet
        model = WalletModel()
        for name, cents in operations:
            apply_operation(wallet.pk, name, cents, tenant.owner.user)
            getattr(model, name)(cents)
            wallet.refresh_from_db()
            assert (wallet.available_usd and wallet.available_usd * 100) == model.get_available()

    check_operations()


def test_lowering_allowance_below_monthly_spending_keeps_top_up(tenant):
    path = f"wallets/{tenant.project.wallet.pk}/"
    tenant.admin.request_json(path, "PATCH", allowance_usd="0.30")
    Wallet.objects.filter(project=tenant.project).update(spent_usd=Decimal("0.28"))
    tenant.admin.request_json(f"{path}top-up/", amount_usd="0.25")
    assert tenant.admin.request_json(path, "PATCH", allowance_usd="0.05")["available_usd"] == "0.25"


def get_usage_rows(user_client, call_count):
    """Return the CSV rows by project member, once the indexer has counted `call_count` calls."""

    def read_rows():
        rows = list(csv.DictReader(io.StringIO(client.get("/usage/csv/?by=person").text)))
        return sum(int(row["calls"]) for row in rows) == call_count and rows

    client = user_client.create_page_client()
    return wait_until(read_rows)


def test_deleting_run_does_not_change_usage(tenant):
    member = tenant.create_user()
    run = tenant.run_agent(Reply("Done."))
    chat_turn = tenant.run_agent(Reply("Private."), mode="chat")
    expected_rows = get_usage_rows(member, 1)
    for path in (run.path, chat_turn.path):
        assert tenant.owner.delete(path).status_code == 204
    assert get_usage_rows(member, 1) == expected_rows


def test_run_wallet_usage_page_and_csv_agree_on_assumed_cost(tenant):
    latch = Latch()
    no_usage = Reply(calls=[("calculator", {"expression": "2"})], usage=None)
    run = tenant.start_run(call_tool("calculator", expression="1"), no_usage, Reply("Killed in flight.", latch=latch))
    latch.wait_for_requests()
    run.post_action("kill")
    assumed = Decimal(run.wait_until_ended().assumed_usd)
    total = Decimal(run.cost_usd) + assumed
    assert sum(Decimal(step["assumed_usd"] or 0) for step in run.get_steps()) == assumed > 0

    (row,) = get_usage_rows(tenant.owner, 3)
    assert Decimal(row["assumed_usd"]) == assumed
    assert Decimal(row["total_usd"]) == total
    for wallet in tenant.owner.get_all("wallets/"):
        assert Decimal(wallet["assumed_usd"]) == assumed
        assert Decimal(wallet["spent_usd"]) == total

    client = tenant.owner.create_page_client()
    for path in ("/usage/", "/wallets/", f"/wallets/{tenant.project.wallet.pk}/"):
        page = client.get(path).text
        assert format_usd(assumed) in page, path
        assert format_usd(total) in page, path
    for path in ("/usage/runs/", "/runs/", f"/runs/{run.ref}/"):
        assert f"({format_usd(assumed)} assumed)" in client.get(path).text, path


def test_migrations_backfill_columns_from_existing_rows(tenant):
    path = f"wallets/{tenant.project.wallet.pk}/"
    wallet = Wallet.objects.filter(project=tenant.project)
    tenant.run_agent(Reply("Done."))
    tenant.admin.request_json(path, "PATCH", allowance_usd=1)
    tenant.admin.request_json(f"{path}top-up/", amount_usd=2)
    deleted_run, _ = (tenant.run_agent(Reply("Done.", usage=None)) for _ in range(2))
    tenant.owner.delete(deleted_run.path)
    get_usage_rows(tenant.owner, 3)
    wait_until(lambda: not tenant.project.runs.filter(indexed=False).exists())
    steps, usage = (model.objects.filter(run__project=tenant.project).order_by("pk") for model in (Step, Usage))

    def read_rows():
        return [list(rows.values()) for rows in (wallet, steps, usage)]

    expected_rows = read_rows()
    with transaction.atomic(), connection.cursor() as cursor:
        wallet.update(assumed_usd=0, period_base_usd=0, period_ends_on=None)
        steps.update(assumed_usd=None)
        usage.update(assumed_usd=0, visible_to_project=False)
        for name in ("runsite.accounts.migrations.0006", "runs.migrations.0010"):
            cursor.execute(import_module(f"{name}_assumed_cost_and_synthesis_holds").BACKFILL)
        assert read_rows() == expected_rows
        transaction.set_rollback(True)
