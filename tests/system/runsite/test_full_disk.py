"""A server whose data directory is on a small tmpfs, in a mount namespace of its own."""

import errno
import secrets
from pathlib import Path

import httpx2
import psutil
import pytest

from tests.support.clients import ApiClient
from tests.support.server import RUNSITE_COMMAND, Server, is_running
from tests.support.waiting import wait_until

MOUNT_AND_EXECUTE = 'mount -t tmpfs -o size=256m,mode=700 tmpfs "$0" && exec "$@"'


def fill_disk(path):
    with path.open("ab", buffering=0) as file, pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
        while True:
            file.write(bytes(2**20))


def kill_and_wait_for_restart(server, argument):
    """Finds the child by its command line, because `children.json` cannot be updated on a full disk."""

    def find_child():
        children = psutil.Process(server.process.pid).children()
        return next((child for child in children if is_running(child) and argument in child.cmdline()), None)

    old_child = find_child()
    old_child.kill()
    wait_until(lambda: server.process.poll() is not None or find_child() not in (None, old_child))


def test_full_disk_is_reported_and_server_recovers(tmp_path):
    data_directory = tmp_path / "data"
    data_directory.mkdir()
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT_AND_EXECUTE, data_directory, *RUNSITE_COMMAND]
    with Server(data_directory, command=command, first_start=True) as server:
        server.data = Path(f"/proc/{server.process.pid}/root{data_directory}")
        api = ApiClient(server.url, server.token)
        filler = server.data / "filler"
        browser = httpx2.Client(base_url=server.url, trust_env=False, follow_redirects=True, timeout=60)
        browser.get(server.login_url)
        browser.headers.update({"X-CSRFToken": browser.cookies["runsite_csrf"], "HX-Request": "true"})

        fill_disk(filler)
        assert server.get_health() == {"status": "The disk of Postgres is full"}
        response = api.post("runs/", json={"agent": "demo", "goal": secrets.token_hex(40_000)})
        assert response.status_code == 507
        assert "disk is full" in response.json()["detail"]
        form = {"agent": "team/demo", "text": secrets.token_hex(40_000), "mode": "agent"}
        response = browser.post("/chats/new/", data=form)
        assert response.status_code == 507
        assert response.text.startswith("The server's disk is full")
        kill_and_wait_for_restart(server, "worker")
        assert server.process.poll() is None

        filler.unlink()
        wait_until(lambda: server.get_health().get("status") == "ok")
        wait_until(lambda: server.is_alive("Worker 1"))
        assert api.start_run("demo").wait_until_ended(120).status == "completed"

        fill_disk(filler)
        descendants = psutil.Process(server.process.pid).children(recursive=True)
        assert server.stop() == 0
        assert not any(map(is_running, descendants))
