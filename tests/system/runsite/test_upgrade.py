"""A database written by the released version is migrated without loss. tests/databases/README.md lists its runs."""

import gzip
import json
import subprocess
import sys

import httpx2
import psycopg
import pytest

from runsite.lib.conda_packages import install_service_programs
from runsite.lib.data_directory import DataDirectory
from runsite.server.services import ensure_services
from tests.support.clients import ApiClient, RunClient, decide_approval
from tests.support.mocks.http_server import Reply
from tests.support.server import ROOT, Server
from tests.support.waiting import wait_until

pytestmark = pytest.mark.xdist_group("upgrade")

DATABASES = ROOT / "tests/databases"
SECRET_KEY = "the-key-of-the-upgrade-fixture-" + "0" * 24
REBUILD_REQUESTS = """
import json
from runs.models import Step
from runs.presenters.model_requests import rebuild_model_request
steps = Step.objects.filter(run__in=[1, 2, 3, 4, 9, 10, 11, 12], kind="model").order_by("run", "number")
print(json.dumps([rebuild_model_request(step) for step in steps]))
"""


class UpgradedServer:
    def __init__(self, server, script):
        self.server = server
        self.script = script
        self.api = ApiClient(server.url, server.token)

    def get_run(self, number):
        return RunClient(self.api, self.api.request_json(f"runs/{number}/"))

    def run_script(self, source):
        command = [sys.executable, "manage.py", "shell", "-v0", "-c", source]
        environment = {"RUNSITE_DATA": str(self.server.data), "RUNSITE_SECRET_KEY": SECRET_KEY}
        return subprocess.check_output(command, cwd=ROOT, env=environment, text=True)


@pytest.fixture(scope="module")
def upgraded(mock_server, tmp_path_factory):
    data_directory = DataDirectory(tmp_path_factory.mktemp("upgrade") / "data")
    script = mock_server.create_script(Reply("Done."))
    with ensure_services(data_directory):
        command = [install_service_programs() / "psql", data_directory.get_database_url(), "-v", "ON_ERROR_STOP=1"]
        dump = gzip.decompress((DATABASES / "6ef065e.sql.gz").read_bytes())
        subprocess.run(command, input=dump, check=True, capture_output=True)
        with psycopg.connect(data_directory.get_database_url()) as database:
            database.execute("UPDATE runs_ask SET expires_at = now() + interval '1 hour'")
            database.execute("UPDATE agents_model SET base_url = %s WHERE base_url LIKE 'http%%'", [script.url])
            # `runsite up` issues its token to the first server admin, who must own the chats.
            database.execute("UPDATE accounts_user SET is_superuser = (username = 'user-1')")
    with Server(data_directory.path, RUNSITE_SECRET_KEY=SECRET_KEY) as server:
        upgraded = UpgradedServer(server, script)
        upgraded.rebuilt_requests = json.loads(upgraded.run_script(REBUILD_REQUESTS))
        yield upgraded


def test_every_stored_request_rebuilds_exactly(upgraded):
    by_agent = json.loads((DATABASES / "6ef065e.requests.json").read_text())
    assert upgraded.rebuilt_requests == [request for requests in by_agent.values() for request in requests]


def test_chat_keeps_branches_and_files_and_accepts_new_turn(upgraded):
    first_turn = upgraded.get_run(1)
    assert len(first_turn.get_messages()) == 8
    assert upgraded.api.get(first_turn.get_list("artifacts")[0]["url"]).content == b"A note."
    assert upgraded.api.send_message(first_turn.conversation, "Fourth question.").wait_until_ended().answer == "Done."
    answers = [
        message["content"] for message in upgraded.script.requests[-1]["messages"] if message["role"] == "assistant"
    ]
    assert answers == ["It is 42.", "Second answer, replayed.", "Third answer."]


def test_history_is_deduplicated_and_deleted_run_is_removed(upgraded):
    with psycopg.connect(DataDirectory(upgraded.server.data).get_database_url()) as database:
        rows = database.execute("SELECT input::text FROM agent_steps UNION ALL SELECT input::text FROM runs_stage")
        stored = str(rows.fetchall())
    assert "The deleted" not in stored
    assert "It is 42." not in stored
    texts = [message["text"] for message in upgraded.get_run(8).get_steps()[0]["input"]["messages"]]
    assert texts[2:] == ["The kept question.", "The kept answer.", "The forked question."]


def test_parked_loop_completes_with_its_history(upgraded):
    run = upgraded.get_run(10)
    decide_approval(upgraded.api, run.wait_for_pending("approvals")[0])
    assert run.wait_until_ended().answer == "Done."
    assert [step["name"] for step in run.get_steps("tool")] == ["calculator", "artifact_write"]
    roles = [message["role"] for message in upgraded.script.requests[-1]["messages"] if message["role"] != "system"]
    assert roles == ["user", "assistant", "user", "assistant", "tool", "assistant", "tool"]


def test_parked_python_agent_replays_and_reads_secret(upgraded):
    run = upgraded.get_run(12)
    decide_approval(upgraded.api, run.wait_for_pending("approvals")[0])
    assert run.wait_until_ended().answer == "A draft. 2 + 3 = 5 2 13"
    assert [step["kind"] for step in run.get_steps()] == ["model", "tool", "tool"]


def test_parked_workflow_completes_and_its_nodes_are_reusable(upgraded):
    run = upgraded.get_run(14)
    decide_approval(upgraded.api, run.wait_for_pending("approvals")[0])
    assert run.wait_until_ended().answer == "12"
    assert run.get_nodes()["double"]["outputs"] == {"out": [2, 4, 6]}
    reuse_run = upgraded.api.start_run("workflow", reuse="latest").wait_until_parked()
    assert reuse_run.get_node_states() == {"items": "cached", "double": "cached", "total": "running"}


def test_every_run_renders_and_is_searchable(upgraded):
    page_client = httpx2.Client(base_url=upgraded.server.url, trust_env=False, follow_redirects=True, timeout=60)
    page_client.get(upgraded.server.login_url)
    study = upgraded.get_run(15)
    paths = [f"/runs/{study.ref}/{tab}/" for tab in ("hypotheses", "data", "deliverable", "logs", "report")]
    paths.append("/usage/")
    for run in map(upgraded.get_run, (4, 8, 10, 12, 13, 15)):
        paths += [f"/runs/{run.ref}/", f"/runs/{run.ref}/steps/", f"/chats/{run.conversation}/"]
    assert [path for path in paths if page_client.get(path).status_code != 200] == []
    assert study.verdict == "gated"
    assert "Three is best." in page_client.get(paths[0]).text
    wait_until(lambda: upgraded.get_run(4).ref in {match["run"] for match in upgraded.api.get_all("search/?q=third")})
