"""`runsite up`: start all processes, supervise them, and stop them on exit."""

import http.client
import logging
import os
import signal
import sys
import threading
import time
import webbrowser
from contextlib import closing, suppress
from urllib.parse import urlsplit

from django.db import DatabaseError, connection

from runsite.lib.data_directory import DataDirectory, get_public_url
from runsite.server import bootstrap, network
from runsite.server.local_code import LocalAgentOptions, publish_local_agent
from runsite.server.services import require_services, start_services
from runsite.server.supervisor import ChildProcess, Supervisor, supervise
lazy from agents.llm.catalog import request_local_model
lazy from agents.models import LocalModel
lazy from runsite.accounts.credentials import LOGIN_LINK_LIFETIME_MINUTES
lazy from runsite.views.health import DISK_FULL_STATUS

# -P keeps the current directory off sys.path, where a directory named `agents` would shadow the package.
RUN_MODULE = [sys.executable, "-P", "-m"]
SIGTERM_STOP_TIMEOUT_SECONDS = 80  # Within the 90 s that systemd allows.
WEB_PROCESS_NAME = "Daphne"
WORKER_PROCESS_NAME = "Worker"
LOCAL_MODEL_PROCESS_NAME = "The local model"
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_server(
    host: str,
    port: int,
    *,
    worker_count: int,
    open_browser: bool,
    local_model_source: str | None,
    local_agent: LocalAgentOptions,
) -> None:
    """Run the services, a web process and `worker_count` workers until a stop signal arrives."""
    data_directory = DataDirectory.from_environment()
    url = network.build_url(host, port)
    for stop_signal in STOP_SIGNALS:
        if stop_signal != signal.SIGHUP or signal.getsignal(stop_signal) != signal.SIG_IGN:  # Respect nohup.
            signal.signal(stop_signal, _handle_stop_signal)
    with suppress(KeyboardInterrupt), supervise(data_directory) as supervisor:
        network.check_port(host, port)
        start_services(supervisor)
        require_services(data_directory)
        bootstrap.load_django()
        try:
            bootstrap.prepare_database()
            bootstrap.write_client_file(data_directory, url)
            _select_local_model(local_model_source)
            if local_agent.defines_agent:
                revision = publish_local_agent(local_agent)
                print(f"Serving {revision} from {local_agent.directory}.", file=sys.stderr)
            _start_processes(supervisor, host, port, worker_count)
            _print_banner(data_directory, url)
            if open_browser:
                _open_browser(url)
            _supervise_forever(supervisor)
        finally:
            logging.disable()  # The connection pool would log errors when Postgres stops.
            _stop_processes(supervisor)


def _handle_stop_signal(signal_number: int, frame: object) -> None:
    """Ignore later signals, so that a second one cannot interrupt the shutdown and orphan children."""
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, lambda *args: None)
    with suppress(OSError):
        os.write(2, b"\nStopping...\n")
    raise KeyboardInterrupt(signal_number)


def _stop_processes(supervisor: Supervisor) -> None:
    """Workers hand their runs over between steps. SIGTERM, as in a deploy, allows more time for that than Ctrl+C."""
    workers = [child for child in supervisor.children if child.name.startswith(WORKER_PROCESS_NAME)]
    if getattr(sys.exception(), "args", ()) == (signal.SIGTERM,):
        for worker in workers:
            worker.stop_timeout_seconds = SIGTERM_STOP_TIMEOUT_SECONDS
    supervisor.stop(workers + [child for child in supervisor.children if child.name == WEB_PROCESS_NAME])


def _start_processes(supervisor: Supervisor, host: str, port: int, worker_count: int) -> None:
    web_command = [*RUN_MODULE, "runsite", "web", "--host", host, "--port", str(port), "--allow-network"]
    web = supervisor.start(ChildProcess(WEB_PROCESS_NAME, web_command, stop_timeout_seconds=3))
    worker_command = [*RUN_MODULE, "runsite", "worker"]
    for number in range(1, worker_count + 1):
        supervisor.start(ChildProcess(f"{WORKER_PROCESS_NAME} {number}", worker_command, stop_timeout_seconds=6))
    supervisor.wait_until(lambda: _is_healthy(network.build_url(host, port)), web)


def _is_healthy(url: str) -> bool:
    with (
        suppress(OSError, http.client.HTTPException),
        closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=5)) as client,
    ):
        client.request("GET", "/healthz", headers={"Host": "localhost"})
        response = client.getresponse()
        # On a full disk the server must still start, so that users can read and delete runs.
        return response.status == 200 or DISK_FULL_STATUS.encode() in response.read()
    return False


def _print_banner(data_directory: DataDirectory, url: str) -> None:
    login_link = bootstrap.create_login_link(url)
    print(f"\nRunsite is running at {get_public_url() or url}, with its data in {data_directory.path}")
    print(f"Sign in with this link, which works once, for {LOGIN_LINK_LIFETIME_MINUTES} minutes:\n\n  {login_link}\n")
    print("`runsite login-link` prints another. Ctrl+C stops everything.", flush=True)


def _open_browser(url: str) -> None:
    has_display = sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if has_display:
        threading.Thread(target=webbrowser.open, args=[bootstrap.create_login_link(url)], daemon=True).start()


def _select_local_model(source: str | None) -> None:
    """Request the model at `source`. An empty string selects the default, and None the previously served model."""
    if source is None:
        LocalModel.objects.exclude(state=LocalModel.State.FAILED).update(state=LocalModel.State.REQUESTED)
    else:
        request_local_model(source or LocalModel.DEFAULT_SOURCE)


def _supervise_forever(supervisor: Supervisor) -> None:
    local_model_requested = threading.Event()
    threading.Thread(target=_poll_local_model_request, args=[local_model_requested], daemon=True).start()
    while True:
        model_servers = [child for child in supervisor.children if child.name == LOCAL_MODEL_PROCESS_NAME]
        if model_servers and not local_model_requested.is_set():
            supervisor.stop(model_servers)
        elif not model_servers and local_model_requested.is_set():
            command = [*RUN_MODULE, "runsite.server.local_model"]
            supervisor.start(ChildProcess(LOCAL_MODEL_PROCESS_NAME, command, stop_timeout_seconds=1))
        supervisor.restart_exited_children()
        time.sleep(0.2)


def _poll_local_model_request(requested: threading.Event) -> None:
    """Run on its own thread: the query blocks while Postgres is down, which is when the supervisor must restart it."""
    while True:
        with suppress(DatabaseError):
            if LocalModel.objects.exclude(state=LocalModel.State.FAILED).exists():
                requested.set()
            else:
                requested.clear()
        connection.close()
        time.sleep(1)
