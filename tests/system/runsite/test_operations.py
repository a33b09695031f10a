"""Deployment: nginx, multiple processes, backup and restore, migration, doctor, metrics and logs."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import httpx2
import psycopg
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from runsite.lib.conda_packages import install_service_programs
from runsite.lib.data_directory import DataDirectory
from runsite.server.services import ensure_services
from tests.support.clients import TOOLS_WITH_APPROVAL, ApiClient, RunClient, decide_approval, make_unique_name
from tests.support.mocks.http_server import Latch, Reply, call_tool
from tests.support.server import ROOT, RUNSITE_COMMAND, Server, find_free_port, skip_or_fail
from tests.support.waiting import wait_until

NGINX_CONFIG = """
daemon off; master_process off; pid {0}/pid; error_log stderr;
events {{}}
http {{
    client_body_temp_path {0}; proxy_temp_path {0}; fastcgi_temp_path {0}; uwsgi_temp_path {0}; scgi_temp_path {0};
    access_log off;
    {1}
}}
"""
SLEEPING_AGENT_CODE = """
def chat(message, session):
    session.sleep(3600)
    return session.call("write_remote", url="{url}")
"""


def run_command(*arguments, environment=(), code=0):
    command = [*RUNSITE_COMMAND, *map(str, arguments)]
    result = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": str(ROOT), **dict(environment)}, capture_output=True, text=True
    )
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout + result.stderr


def create_remote_environment(directory):
    """Return the environment of a separate machine, which shares only Postgres and Redis."""
    data_directory = DataDirectory.from_environment()
    shared = {
        "DATABASE_URL": data_directory.get_database_url(),
        "REDIS_URL": data_directory.get_redis_url(),
        "RUNSITE_SECRET_KEY": data_directory.get_secret_key(),
    }
    directory.mkdir()
    return {**shared, "RUNSITE_DATA": str(directory / "data"), "TMPDIR": str(directory)}


@contextmanager
def run_nginx(directory, port, web_urls):
    """Run nginx with deploy/nginx.conf, changing only its addresses and certificate."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        skip_or_fail("This needs nginx.")
    certificate = ["-subj", "/CN=localhost", "-keyout", directory / "privkey.pem", "-out", directory / "fullchain.pem"]
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *certificate], check=True, capture_output=True
    )
    config = (ROOT / "deploy/nginx.conf").read_text().replace("/etc/ssl/runsite", str(directory))
    config = config.replace("listen 80", f"listen 127.0.0.1:{find_free_port()}").replace(
        "listen 443", f"listen 127.0.0.1:{port}"
    )
    config = config.replace(
        "server 127.0.0.1:8780;", "".join(f"server {url.removeprefix('http://')};" for url in web_urls)
    )
    (directory / "nginx.conf").write_text(NGINX_CONFIG.format(directory, config))
    with subprocess.Popen([program, "-e", "stderr", "-c", directory / "nginx.conf"]) as proxy:
        try:
            wait_until((directory / "pid").exists)
            yield
        finally:
            proxy.terminate()


def test_two_web_processes_behind_nginx_and_two_workers_share_only_postgres_and_redis(
    tenant, server, open_page, tmp_path
):
    port = find_free_port()
    url = f"https://localhost:{port}"
    queue = make_unique_name("far")
    latch = Latch()
    replies = (
        call_tool("artifact_read", name="a.txt"),
        call_tool("echo", text="a"),
        Reply("All done.", latch=latch, latch_after=2),
    )
    agent = tenant.create_agent(*replies, tools=["artifact_read", *TOOLS_WITH_APPROVAL], launch={"queue": queue})
    with (
        server.run_extra_web(**create_remote_environment(tmp_path / "a"), RUNSITE_PUBLIC_URL=url) as first_url,
        server.run_extra_web(**create_remote_environment(tmp_path / "b"), RUNSITE_PUBLIC_URL=url) as second_url,
        run_nginx(tmp_path, port, [first_url, second_url]),
    ):
        page = open_page(tenant.owner.create_login_url().replace(tenant.url, url), ignore_https_errors=True)
        with server.run_extra_worker(queue, **create_remote_environment(tmp_path / "c")):
            page.get_by_label("Agent", exact=True).select_option(agent)
            page.get_by_label("Attach files").set_input_files(
                {"name": "a.txt", "mimeType": "text/plain", "buffer": b"Far away."}
            )
            page.get_by_label("Goal or message").fill("Read it.")
            page.get_by_role("button", name="Start").click()
            expect(page.locator(".run-totals")).to_contain_text("Waiting")
        with server.run_extra_worker(queue, **create_remote_environment(tmp_path / "d")):
            page.get_by_role("button", name="Approve").click()
            expect(page.locator(".stream")).to_contain_text("All")
            latch.release()
            expect(page.locator(".answer .prose")).to_have_text("All done.")
        assert tenant.script.get_tool_results()[0] == "Far away."
        assert all(cookie["secure"] for cookie in page.context.cookies())
        assert "max-age" in page.request.get("/runs/").headers["strict-transport-security"]
        assert httpx2.get(f"{first_url}/runs/", trust_env=False).headers["Location"] == f"{url}/runs/"


def test_deployment_check_reports_no_issues(server):
    environment = {**server.environment, "RUNSITE_PUBLIC_URL": "https://runsite.example.com"}
    environment["DJANGO_SETTINGS_MODULE"] = "runsite.settings"
    result = subprocess.run(
        [sys.executable, "manage.py", "check", "--deploy"], env=environment, capture_output=True, text=True
    )
    assert result.stdout.strip() == "System check identified no issues (0 silenced).", result.stderr


def test_backup_during_active_runs_restores_all_data(mock_server, tmp_path):
    latch = Latch()
    backup_path = tmp_path / "backup.zip"
    with Server(tmp_path / "old") as old_server:
        api = ApiClient(old_server.url, old_server.token)
        runs = []
        for name, replies in {
            "ended": [Reply("Done.")],
            "parked": [
                lambda body: Reply("Done.") if body["messages"][-1]["role"] == "tool" else call_tool("echo", text="a")
            ],
            "active": [call_tool("calculator", expression="1 + 1"), Reply("Done.", latch=latch)],
        }.items():
            script = mock_server.create_script(*replies)
            api.request_json(
                "models/",
                name=name,
                provider="openai-compatible",
                base_url=script.url,
                model_id="m",
                api_key="the-key",
                price_in=1,
                price_out=1,
            )
            api.request_json(
                "agents/",
                files={"config.yaml": json.dumps({"name": name, "model": name, "tools": TOOLS_WITH_APPROVAL})},
            )
            runs.append(api.start_run(name, files={"a.txt": b"Kept."}))
        effect_latch = mock_server.create_latch(blocking=False)
        sleeper_config = {"name": "sleeper", "kind": "python", "entry": "app:chat", "tools": ["write_remote"]}
        sleeper_code = SLEEPING_AGENT_CODE.format(url=effect_latch.url)
        api.request_json("agents/", files={"config.yaml": json.dumps(sleeper_config), "app.py": sleeper_code})
        runs.append(api.start_run("sleeper").wait_until_parked())
        config = {"name": "expiring", "model": "parked", "tools": TOOLS_WITH_APPROVAL}
        api.request_json("agents/", files={"config.yaml": json.dumps(config)})
        runs.append(api.start_run("expiring").wait_until_parked())
        steps = runs[0].wait_until_ended().get_steps()
        runs[1].wait_until_parked()
        latch.wait_for_requests()
        run_command("backup", backup_path, "--data", old_server.data)
        assert "not empty" in run_command("restore", backup_path, "--data", old_server.data, code=2)
        token = old_server.token
        latch.release()
    assert backup_path.stat().st_mode & 0o077 == 0
    (tmp_path / "cut.zip").write_bytes(backup_path.read_bytes()[:-100])
    assert "not a whole backup" in run_command("restore", tmp_path / "cut.zip", "--data", tmp_path / "new", code=2)
    restored_directory = DataDirectory(tmp_path / "new")
    with ensure_services(restored_directory):
        assert "2 runs that had been going" in run_command("restore", backup_path, "--data", restored_directory.path)
        with psycopg.connect(restored_directory.get_database_url()) as database:
            expired_ids = [run.id for run in runs[3:]]
            database.execute("UPDATE runs_interrupt SET expires_at = now() WHERE run_id = ANY(%s)", [expired_ids])
    with Server(tmp_path / "new") as new_server:
        api = ApiClient(new_server.url, token)
        ended, parked, active_run, sleeper, expired = (RunClient(api, api.request_json(run.path)) for run in runs)
        assert ended.get_steps() == steps
        assert api.get(ended.get_list("artifacts")[0]["url"]).content == b"Kept."
        assert parked.status == "waiting"
        assert active_run.status == "interrupted"
        assert [run.wait_until_ended().status for run in (sleeper, expired)] == ["interrupted"] * 2
        assert "may repeat a call" in sleeper.reason
        assert effect_latch.requests == []
        assert len(expired.get_steps("model")) == 1
        (approval,) = parked.wait_for_pending("approvals")
        assert "may already have been settled" in approval["text"]
        decide_approval(api, approval)
        sleeper.post_action("continue")
        sleeper.wait_until_parked()
        active_run.post_action("continue")
        assert [run.wait_until_ended().answer for run in (parked, active_run)] == ["Done."] * 2
        assert len(active_run.get_steps("tool")) == 1
        assert script.headers[-1]["authorization"] == "Bearer the-key"
        assert {wallet["held_usd"] for wallet in api.get_all("wallets/")} == {"0"}


def test_older_database_is_migrated_and_its_parked_run_completes(tmp_path):
    """tests/databases/README.md describes the dump."""
    data_directory = DataDirectory(tmp_path / "data")
    dump = gzip.decompress((ROOT / "tests/databases/5bf97a1.sql.gz").read_bytes())
    dump += b"UPDATE public.runs_ask SET expires_at = now() + interval '1 hour';"
    with ensure_services(data_directory):
        load_command = [install_service_programs() / "psql", data_directory.get_database_url(), "-v", "ON_ERROR_STOP=1"]
        subprocess.run(load_command, input=dump, check=True, capture_output=True)
    with Server(data_directory.path) as server:
        api = ApiClient(server.url, server.token)
        parked, workflow, ended = (RunClient(api, fields) for fields in api.get_all("runs/"))
        assert parked.status == "waiting"
        assert set(workflow.get_node_states().values()) == {"passed"}
        assert len(ended.get_messages()) == 2
        decide_approval(api, parked.wait_for_pending("approvals")[0])
        assert parked.wait_until_ended().answer.startswith("**Kettles** brought in the most")
        assert [step["name"] for step in parked.get_steps("tool")] == ["artifact_write", "query_table"]
        wait_until(lambda: ended.ref in {match["run"] for match in api.get_all("search/?q=revenue")})
        page_client = httpx2.Client(base_url=server.url, trust_env=False, follow_redirects=True)
        page_client.get(server.login_url)
        for run in (parked, workflow, ended):
            status_codes = [
                page_client.get(f"/runs/{run.ref}/{tab}/").status_code for tab in ("overview", "timeline", "setup")
            ]
            assert status_codes == [200] * 3


def test_doctor_reports_each_problem_with_remedy(mock_server, tmp_path):
    assert "start `runsite up` first" in run_command("doctor", "--data", tmp_path / "none", code=1)
    with Server(tmp_path / "data", "--workers", "0") as server:
        model = {
            "name": "mine",
            "provider": "openai-compatible",
            "base_url": f"{mock_server.url}/doctor",
            "model_id": "m",
        }
        ApiClient(server.url, server.token).request_json("models/", **model)
        mock_server.add_page(status=401, path="/doctor/models")
        output = run_command("doctor", "--data", server.data, environment={"RUNSITE_SANDBOX": "off"}, code=1)
        assert re.findall("✗ ([^:]+)", output) == ["Workers", "Sandbox", "Model mine"]
        assert all(remedy in output for remedy in ("`runsite worker", "Install bubblewrap", "Models page"))
        for name, value in (("SMTP_URL", "mail:25"), ("SMTP_URL", "smtp://mail:abc"), ("LOG_LEVEL", "loud")):
            output = run_command("doctor", "--data", server.data, environment={f"RUNSITE_{name}": value}, code=1)
            assert f"RUNSITE_{name} must" in output
        mock_server.add_page(path="/doctor/models")
        server.environment["RUNSITE_DATA"] = str(server.data)
        with subprocess.Popen([*RUNSITE_COMMAND, "worker"], env=server.environment) as worker:
            try:
                wait_until(lambda: server.get_health()["workers"])
                assert "✗" not in run_command("doctor", "--data", server.data)
            finally:
                worker.terminate()


def test_metrics_report_queues_parked_runs_latency_and_spending(tenant):
    parked = tenant.start_run(call_tool("echo", text="a"), tools=TOOLS_WITH_APPROVAL).wait_until_parked()
    queue = make_unique_name("empty")
    queued = tenant.start_run(Reply("Hi."), launch={"queue": queue})
    families = text_string_to_metric_families(tenant.admin.get(f"{tenant.url}/metrics").text)
    values = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert values["runsite_spent_usd_total", tenant.project.name] == float(parked.cost_usd) > 0
    expected_keys = [
        ("runsite_runs", "waiting"),
        ("runsite_queue_age_seconds", queue),
        ("runsite_step_seconds", "model", "0.95"),
    ]
    assert all(values[key] > 0 for key in expected_keys)
    queued.post_action("kill")


def test_structured_logs_contain_run_ref_but_no_user_text(tenant, server):
    with server.run_extra_web(RUNSITE_LOG_FORMAT="json", RUNSITE_LOG_LEVEL="INFO") as url:
        run = tenant.start_run(call_tool("echo", text="a"), tools=TOOLS_WITH_APPROVAL).wait_until_parked()
        tenant.owner.post(f"{url}/api/v1/{run.path}notes/", json={"text": "Private words."})
    lines = [json.loads(line) for line in server.web_log]
    assert (run.ref, "note") in [(line.get("run"), line.get("event")) for line in lines]
    assert "Private" not in str(lines)
