"""`runsite up` and `manage.py`: startup errors, supervision, shutdown and the built wheel."""

import os
import stat
import subprocess
import sys

import httpx2
import psutil
import pytest
import uv

from tests.support.clients import ApiClient
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.server import ROOT, RUNSITE_COMMAND, Server, find_free_port, is_running


def run_rejected_command(*arguments):
    result = subprocess.run(
        [*RUNSITE_COMMAND, *map(str, arguments)], capture_output=True, text=True, cwd=ROOT, timeout=60
    )
    assert result.returncode == 2, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result.stderr


def test_invalid_options_give_clear_errors(server, tmp_path):
    assert "already running" in run_rejected_command("up", "--data", server.data, "--port", find_free_port())
    assert f"Port {server.port} is already in use" in run_rejected_command(
        "up", "--data", tmp_path, "--port", server.port
    )
    assert "--allow-network" in run_rejected_command("up", "--data", tmp_path, "--host", "0.0.0.0")
    assert "neither a file nor" in run_rejected_command("up", "--data", tmp_path, "--local-model", "missing.gguf")
    assert "not a GGUF file" in run_rejected_command("up", "--data", tmp_path, "--local-model", __file__)
    assert "Start `runsite up`" in run_rejected_command("worker", "--data", tmp_path)
    assert "no active user named nobody" in run_rejected_command("login-link", "nobody", "--data", server.data)


def test_server_listens_only_on_loopback_and_secret_files_are_private(server):
    descendants = psutil.Process(server.process.pid).children(recursive=True)
    listening = {
        connection.laddr
        for process in descendants
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {("127.0.0.1", server.port)}
    for name in ("client.json", "secret.key", "sockets", "postgres"):
        assert stat.S_IMODE((server.data / name).stat().st_mode) & 0o077 == 0
    assert "DEBUG" not in httpx2.get(f"{server.url}/nothing/", trust_env=False).text


def test_login_link_command_prints_working_url(server):
    link = subprocess.check_output([*RUNSITE_COMMAND, "login-link", "--data", server.data], text=True, cwd=ROOT).strip()
    assert httpx2.get(link, trust_env=False).headers["Location"] == "/"


@pytest.mark.parametrize("name", ["Postgres", "Redis", "Daphne", "Worker 1"])
def test_killed_child_is_restarted_and_run_completes(tenant, server, mock_server, name):
    latch = mock_server.create_latch()
    run = tenant.start_run(call_tool("read_remote", url=latch.url), Reply("Done."))
    latch.wait_for_requests()
    server.restart(name)
    latch.release()
    assert run.wait_until_ended().answer == "Done."
    assert len(tenant.script.requests) == 2
    assert tenant.owner.start_run(run.agent).wait_until_ended().status == "completed"


def test_server_restarts_after_sigkill_and_leaves_no_process_after_sigint(tmp_path):
    with Server(tmp_path / ("a long name with spaces " * 4).strip(), first_start=True) as server:
        token = server.token
        run = ApiClient(server.url, token).start_run("demo").wait_until_ended()
        orphans = psutil.Process(server.process.pid).children(recursive=True)
        server.process.kill()
        server.process.wait()

        server.start()
        assert not any(map(is_running, orphans))
        assert server.token == token
        assert run.refresh().status == "completed"
        descendants = psutil.Process(server.process.pid).children(recursive=True)
        assert server.stop() == 0
        assert not any(map(is_running, descendants))
        assert "Traceback" not in server.output


def test_manage_py_starts_services_when_server_is_not_running(tmp_path):
    def run_manage(*arguments):
        environment = {**os.environ, "RUNSITE_DATA": str(tmp_path), "DJANGO_SETTINGS_MODULE": "runsite.settings"}
        return subprocess.check_output([sys.executable, "manage.py", *arguments], cwd=ROOT, env=environment, text=True)

    assert "Applying runs.0001_initial... OK" in run_manage("migrate")
    assert run_manage("shell", "-v", "0", "-c", "print(Run.objects.count())").strip() == "0"
    assert (tmp_path / "children.json").read_text() == "[]"


def test_wheel_serves_pages_and_runs_outside_checkout(tmp_path):
    uv_path = uv.find_uv_bin()
    environment = tmp_path / "environment"
    subprocess.run([uv_path, "build", "--quiet", "--wheel", "--out-dir", tmp_path], cwd=ROOT, check=True)
    subprocess.run([uv_path, "venv", "--quiet", "--python", sys.executable, environment], check=True)
    locked_requirements = subprocess.check_output(
        [uv_path, "export", "--quiet", "--frozen", "--no-dev", "--no-emit-project", "--no-hashes"], cwd=ROOT
    )
    install_command = [
        uv_path,
        "pip",
        "install",
        "--quiet",
        "--python",
        environment,
        "-r",
        "-",
        *tmp_path.glob("*.whl"),
    ]
    subprocess.run(install_command, input=locked_requirements, check=True)
    (tmp_path / "agents.py").write_text("raise SystemExit('A module of the user was imported.')")

    command = [environment / "bin" / "runsite"]
    with Server(
        tmp_path / "data", command=command, cwd=tmp_path, first_start=True, PYTHONPATH="", RUNSITE_PLUGINS=""
    ) as server:
        with httpx2.Client(base_url=server.url, follow_redirects=True, trust_env=False) as client:
            assert "Try the demo agent" in client.get(server.login_url).text
            for asset in ("css/base.css", "django_htmx/htmx-2.min.js", "admin/css/base.css"):
                assert client.get(f"/static/{asset}").status_code == 200
        run = (
            ApiClient(server.url, server.token).start_run("demo", "Total the revenue by product.").wait_until_ended(120)
        )
        assert "Kettles" in run.answer
