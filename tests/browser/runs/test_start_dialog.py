"""The start dialog: preflight checks, re-runs and launchers."""

import psutil
from playwright.sync_api import expect

from tests.support.clients import make_unique_name
from tests.support.mocks.http_server import Reply
from tests.support.scenarios import studies
from tests.support.scenarios.launchers import create_launcher
from tests.support.waiting import wait_until

LAUNCHER_CODE = """
import subprocess, sys
quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
worker = subprocess.Popen([sys.executable, "-m", "runsite", "worker", "--run", sys.argv[1]], **quiet)
print("Submitted batch job", worker.pid)
"""


def open_start_dialog(tenant, open_page, agent):
    page = open_page(tenant.owner.create_login_url(), f"/agents/{tenant.project}/{agent}/")
    page.get_by_role("button", name="Run…").click()
    expect(page.locator(".checks")).to_be_visible()
    return page


def get_check_statuses(page):
    rows = page.locator(".checks li").all()
    return {row.locator("strong").inner_text(): row.locator(".status").inner_text() for row in rows}


def test_start_dialog_runs_preflight_without_model_requests_and_starts_study(tenant, open_page):
    page = open_start_dialog(tenant, open_page, studies.create_study(tenant, limits={"time": "3h"}))
    passing_checks = (
        "Statement present",
        "Config valid",
        "Model reachable",
        "Evaluator found",
        "Funds",
        "A worker listening",
    )
    assert get_check_statuses(page) == {**dict.fromkeys(passing_checks, "Pass"), "Success criteria stated": "Your call"}
    expect(page.locator("#dialog")).to_contain_text(f"{tenant.model['name']} · 3 h · $2.0000")
    assert not tenant.script.requests
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".run-totals")).to_contain_text("Unapproved")


def test_blocked_preflight_check_prevents_start(tenant, open_page, mock_server):
    agent = tenant.create_agent(Reply("Hi."), launch={"queue": make_unique_name("gpu")})
    mock_server.pages[f"/model/{tenant.script.key}/models"] = (401, {})
    tenant.set_wallet_limit(tenant.project.wallet, "0.001")
    page = open_start_dialog(tenant, open_page, agent)
    assert get_check_statuses(page) == {
        "Config valid": "Pass",
        **dict.fromkeys(("Model reachable", "Funds", "A worker listening"), "Blocked"),
    }
    expect(page.get_by_role("button", name="Start")).to_be_disabled()
    rejected = tenant.owner.create_page_client().post(f"/agents/{tenant.project}/{agent}/run/", data={"goal": "Go."})
    assert rejected.status_code == 400
    assert "is blocked" in rejected.text
    assert not tenant.owner.get_all("runs/")


def test_rerun_keeps_goal_and_files(tenant, open_page):
    first_run = tenant.run_agent(Reply("Hi."), goal="Read it.", files={"a.txt": b"Words."})
    page = open_page(tenant.owner.create_login_url(), f"/runs/{first_run.ref}/")
    page.get_by_role("button", name="Re-run").click()
    page.get_by_role("button", name="Start").click()
    page.wait_for_url(lambda url: first_run.ref not in url)
    expect(page.locator(".user-message")).to_have_text("Read it.")
    expect(page.locator(".user-message + .files")).to_contain_text("a.txt")


def test_launcher_starts_dedicated_worker_and_dialog_shows_job_id(tenant, open_page):
    page = open_start_dialog(
        tenant,
        open_page,
        tenant.create_agent(Reply("From the cluster."), launch={"launcher": create_launcher(LAUNCHER_CODE)}),
    )
    page.get_by_label("Goal").fill("Go.")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#launch pre")).to_contain_text("Submitted batch job")
    job = psutil.Process(int(page.locator("#launch code").inner_text()))
    page.get_by_role("link", name="Open the run").click()
    expect(page.locator(".outcome")).to_have_text("From the cluster.")
    wait_until(lambda: not job.is_running() or job.status() == psutil.STATUS_ZOMBIE)
