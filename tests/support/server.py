"""A real `runsite up` in a child process."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import psutil
import pytest
from filelock import FileLock

from runs.models import Worker
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
RUNSITE_COMMAND = [sys.executable, "-m", "runsite"]


def skip_or_fail(reason):
    """Skip a test whose external program is missing, or fail it if REQUIRE_BROWSER is set."""
    if os.environ.get("REQUIRE_BROWSER"):
        pytest.fail(reason)
    pytest.skip(reason)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Server:
    template = None  # A data directory that is migrated once, and whose database new servers copy.

    def __init__(self, data, *options, command=RUNSITE_COMMAND, cwd=ROOT, first_start=False, **environment):
        """`data` is the data directory. With `first_start`, the server creates and migrates its own database."""
        self.first_start = first_start
        self.data = Path(data)
        self.port = find_free_port()
        self.cwd = cwd
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [*command, "up", "--data", str(data), "--port", str(self.port), "--no-browser", *options]
        self.environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
        self.environment.pop("DJANGO_ALLOW_ASYNC_UNSAFE")
        self.log = self.data.with_name(f"{self.data.name}.log")

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception_info):
        self.stop()
        print(self.output, file=sys.stderr)
        self.log.unlink()

    def copy_template(self):
        with FileLock(self.template.with_suffix(".lock")):
            if not self.template.exists():
                subprocess.run([*RUNSITE_COMMAND, "migrate", "--data", self.template], cwd=ROOT, check=True)
        self.data.mkdir(mode=0o700, exist_ok=True)
        shutil.copytree(self.template / "postgres", self.data / "postgres")

    def start(self):
        if self.template and not (self.first_start or (self.data / "postgres").exists()):
            self.copy_template()
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command, env=self.environment, cwd=self.cwd, stdout=log, stderr=log)
        wait_until(lambda: "Ctrl+C" in self.output or self.process.poll() is not None, 600)
        assert self.process.poll() is None, self.output
        return self

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(60)

    @property
    def output(self):
        return self.log.read_text()

    @property
    def login_url(self):
        return re.search(r"http://\S+/login/\S+", self.output)[0]

    @property
    def token(self):
        return json.loads((self.data / "client.json").read_text())["token"]

    def get_child(self, name):
        """Return the supervisor's child process `name`, such as "Worker 1", or None."""
        children = json.loads((self.data / "children.json").read_text())
        with suppress(psutil.NoSuchProcess):
            return next((psutil.Process(child["pid"]) for child in children if child["name"] == name), None)
        return None

    def is_alive(self, name):
        child = self.get_child(name)
        return child is not None and is_running(child)

    def get_health(self, url=None):
        """Return the body of /healthz, or an empty dict if the server is unreachable."""
        try:
            return httpx2.get(f"{url or self.url}/healthz", trust_env=False, timeout=15).json()
        except httpx2.TransportError:
            return {}

    def restart(self, name, signal_number=signal.SIGKILL):
        """Signal the supervisor's child `name`, and wait until it has been restarted and the server is healthy."""
        old_child = self.get_child(name)
        old_child.send_signal(signal_number)
        wait_until(lambda: not is_running(old_child))
        wait_until(
            lambda: f'"pid": {old_child.pid},' not in (self.data / "children.json").read_text() and self.get_child(name)
        )
        wait_until(lambda: self.get_health().get("status") == "ok")

    def wait_for_worker(self):
        """Wait until the supervisor's current worker accepts runs."""

        def is_listening():
            child = self.get_child("Worker 1")
            return (
                child
                and is_running(child)
                and Worker.filter_listening("runs").filter(name__endswith=f":{child.pid}").exists()
            )

        wait_until(is_listening)

    @contextmanager
    def run_extra_worker(self, queue="runs", **environment):
        """Run an additional worker for `queue`, and yield its process."""
        with subprocess.Popen(
            [*RUNSITE_COMMAND, "worker", "--queue", queue], env=self.environment | environment
        ) as worker:
            try:
                wait_until(lambda: Worker.filter_listening(queue).filter(name__endswith=f":{worker.pid}").exists())
                yield worker
            finally:
                worker.terminate()

    @contextmanager
    def run_extra_web(self, **environment):
        """Run an additional web process, and yield its URL. Afterwards `web_log` holds its log lines."""
        port = find_free_port()
        command = [*RUNSITE_COMMAND, "web", "--port", str(port)]
        url = f"http://127.0.0.1:{port}"
        with (
            tempfile.TemporaryFile("w+") as log,
            subprocess.Popen(command, env=self.environment | environment, stderr=log) as web,
        ):
            try:
                wait_until(lambda: self.get_health(url) or web.poll() is not None)
                yield url
            finally:
                web.terminate()
                web.wait()
                log.seek(0)
                self.web_log = log.read().splitlines()
                print(*self.web_log, sep="\n")
