"""Sandbox isolation of agent code: files, network, secrets, resource limits and requirements."""

import json

import pytest

from runsite.accounts.models import Role
from tests.support.mocks.http_server import Reply
from tests.support.scenarios.sandbox import ECHO_AGENT_CODE
from tests.support.server import ROOT
from tests.support.terminal import Shell

FETCH_AGENT_CODE = """
import urllib.request
def chat(message, session):
    try:
        return urllib.request.urlopen(message.text, timeout=5).read().decode()
    except OSError as error:
        return f"Refused: {error}"
"""


def test_sandboxed_code_cannot_read_server_files_or_environment(tenant, server):
    code = f"""
    import glob, json, os
    def chat(message, session):
        paths = [{str(server.data)!r}, {str(server.data / "secret.key")!r}, {str(ROOT / "manage.py")!r}]
        environments = [open(path).read() for path in glob.glob("/proc/*/environ") if os.access(path, os.R_OK)]
        writable = [path for path in ("/", "/usr", "/sdk", "/host", ".", "/tmp") if os.access(path, os.W_OK)]
        return json.dumps([list(filter(os.path.exists, paths)), "".join([*environments, *os.environ]), writable])
    """
    visible_paths, environments, writable = json.loads(tenant.run_agent(code=code).answer)
    assert visible_paths == []
    assert writable == ["/tmp"]
    assert "PATH" in environments
    assert "RUNSITE" not in environments


def test_loopback_access_requires_admin_grant(tenant, mock_server):
    agent = tenant.create_agent(code=FETCH_AGENT_CODE)
    url = mock_server.add_page(b"Reached.")
    assert tenant.owner.start_run(agent, url).wait_until_ended().answer.startswith("Refused")
    assert not mock_server.request_counts[url[len(mock_server.url) :]]
    assert tenant.create_user(Role.ADMIN).post(f"agents/{agent}/grants/", json={"trusted": True}).status_code == 403
    tenant.set_grants(agent, hosts=[mock_server.address])
    assert tenant.owner.start_run(agent, url).wait_until_ended().answer == "Reached."
    assert "not granted" in tenant.owner.start_run(agent, f"{tenant.url}/healthz").wait_until_ended().answer
    tenant.set_grants(agent, hosts=[], trusted=True)
    assert tenant.owner.start_run(agent, url).wait_until_ended().answer == "Reached."
    tenant.owner.request_json("agents/", files=tenant.owner.request_json(f"agents/{agent}/")["files"])
    assert tenant.owner.start_run(agent, url).wait_until_ended().answer.startswith("Refused")


@pytest.mark.parametrize("trusted", [False, True])
def test_user_module_named_agents_is_importable(tenant, trusted):
    code = "import agents\ndef chat(message, session): return agents.WORD"
    agent = tenant.create_agent(code=code, extra_files={"agents.py": "WORD = 'Mine.'"})
    tenant.set_grants(agent, trusted=trusted)
    assert tenant.owner.start_run(agent).wait_until_ended().answer == "Mine."


@pytest.mark.parametrize(
    ("body", "expected_reason"),
    [
        ("os._exit(7)", "ended, with code 7"),
        ("ctypes.string_at(0)", "The agent's process ended"),
        ("bytearray(8 * 2**30)", "raised MemoryError"),
        ("while True: print('x' * 10000)", "time limit"),
        ("while True: session.log('x')", "time limit"),
        ("while True: yield 'x' * 1000", "longer than 1,000,000"),
        ("session._turn._pipe._writer.write(b'{nonsense}\\n'); session.log('x'); time.sleep(9)", "cannot read"),
        ("[subprocess.Popen(['sleep', '60']) for _ in range(80)]; time.sleep(9)", "more than 64 processes"),
    ],
)
def test_crash_or_resource_exhaustion_affects_only_its_own_run(tenant, server, body, expected_reason):
    worker_pid = server.get_child("Worker 1").pid
    faulty_run = tenant.start_run(
        code=f"import ctypes, os, subprocess, time\ndef chat(message, session):\n  {body}", limits={"time": 3}
    )
    assert tenant.run_agent(Reply("Fine.")).answer == "Fine."
    assert expected_reason in faulty_run.wait_until_ended().reason
    assert faulty_run.seq < 2100
    assert server.get_child("Worker 1").pid == worker_pid


def test_host_is_reused_only_for_same_revision_and_owner(tenant):
    agent = tenant.create_agent(code="import os\nME = os.urandom(8).hex()\ndef chat(message, session): return ME")
    first_host, repeated_host, other_user_host = (
        client.start_run(agent).wait_until_ended().answer
        for client in (tenant.owner, tenant.owner, tenant.create_user())
    )
    tenant.owner.request_json("agents/", files=tenant.owner.request_json(f"agents/{agent}/")["files"])
    assert first_host == repeated_host
    assert len({first_host, other_user_host, tenant.owner.start_run(agent).wait_until_ended().answer}) == 3


def test_secret_is_available_to_code_and_redacted_from_record(tenant, shell):
    code = """
    import os
    def chat(message, session):
        secret = os.environ["CRM_TOKEN"]
        print(secret), session.log(secret), session.call("echo", text=secret)
        session.state["note"] = secret
        yield from f"{secret[::-1]} {secret}"
    """
    agent = tenant.create_agent(code=code)
    admin = Shell(tenant.create_user(Role.ADMIN), shell.directory)
    assert "admin role" in shell.run_rejected("secret", "set", agent, "CRM_TOKEN", stdin="open-sesame\n")
    assert "Runsite sets" in admin.run_rejected("secret", "set", agent, "OPENAI_API_KEY", stdin="open-sesame\n")
    admin("secret", "set", agent, "CRM_TOKEN", stdin="open-sesame\n")
    record = shell("run", agent, "Go.", "--json").stdout_text
    assert json.loads(record)["answer"] == "emases-nepo ***"
    assert "open-sesame" not in record
    assert admin("secret", "list", agent).stdout_text == "CRM_TOKEN\n"
    admin("secret", "remove", agent, "CRM_TOKEN")
    assert "KeyError" in tenant.owner.start_run(agent).wait_until_ended().reason


def test_requirements_are_locked_at_push_and_installed_from_wheels(tenant):
    code = "import six\ndef chat(message, session): return six.__version__"
    pyproject = '[project]\nname = "x"\ndependencies = ["six==1.16.0", "runsite"]'
    assert tenant.run_agent(code=code, extra_files={"pyproject.toml": pyproject}).answer == "1.16.0"
    assert "--hash=sha256:" in tenant.project.agents.latest("pk").published.lock
    files = {"config.yaml": "{name: bad, kind: python, entry: 'app:chat'}", "app.py": ECHO_AGENT_CODE}
    rejected = tenant.owner.post(
        "agents/", json={"files": {**files, "requirements.txt": "six\n-e .\nx @ file:///x\nx.whl"}}
    )
    assert [problem["line"] for problem in rejected.json()["problems"]] == [2, 3, 4]
    rejected = tenant.owner.post("agents/", json={"files": {**files, "requirements.txt": "six<0.0.1"}})
    assert "could not be locked" in rejected.json()["detail"]
    rejected = tenant.owner.post("agents/", json={"files": {"config.yaml": files["config.yaml"]}})
    assert "has no file app.py" in rejected.text
