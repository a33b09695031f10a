"""Supervising child processes: restarting them when they exit, and killing a previous supervisor's orphans."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from runsite.lib.data_directory import DataDirectory
from runsite.lib.errors import ConflictError, InvalidRequestError

INITIAL_BACKOFF_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 8
STABLE_UPTIME_SECONDS = 10  # A child that ran for this long is restarted without a backoff.
START_TIMEOUT_SECONDS = 120
PID_FILE = "children.json"


@dataclass
class ChildProcess:
    """A supervised command. It is killed if it has not exited `stop_timeout_seconds` after `stop_signal`."""

    name: str
    command: Sequence[str | Path]
    stop_signal: signal.Signals = signal.SIGTERM
    stop_timeout_seconds: float = 5
    log_path: Path | None = None
    before_start: Callable[[], None] = lambda: None
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0
    backoff_seconds: float = 0
    restart_at: float | None = None

    @property
    def is_alive(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        self.before_start()
        with self.log_path.open("ab") if self.log_path else nullcontext() as log:
            # In its own session it does not receive Ctrl+C, so the supervisor controls the shutdown order.
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        self.started_at = time.monotonic()
        self.restart_at = None

    def schedule_restart(self, now: float) -> None:
        if now - self.started_at < STABLE_UPTIME_SECONDS:
            self.backoff_seconds = min(self.backoff_seconds * 2 or INITIAL_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
        else:
            self.backoff_seconds = 0
        self.restart_at = now + self.backoff_seconds

    def kill_group(self) -> None:
        if self.process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def read_log_tail(self) -> str:
        return "\n" + self.log_path.read_bytes()[-1500:].decode(errors="replace") if self.log_path else ""


class Supervisor:
    def __init__(self, data_directory: DataDirectory) -> None:
        self.data_directory = data_directory
        self.children: list[ChildProcess] = []
        self._is_pid_file_stale = False

    def start(self, child: ChildProcess) -> ChildProcess:
        self.children.append(child)
        child.start()
        self._write_pid_file()
        return child

    def wait_until(self, is_ready: Callable[[], bool], child: ChildProcess) -> None:
        """Poll `is_ready`. Raise InvalidRequestError if `child` exits or the start timeout passes first."""
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not is_ready():
            if not child.is_alive or time.monotonic() > deadline:
                raise InvalidRequestError(f"{child.name} did not start.{child.read_log_tail()}")
            time.sleep(0.03)

    def restart_exited_children(self) -> None:
        now = time.monotonic()
        for child in self.children:
            if child.process is None or child.is_alive:
                continue
            if child.restart_at is None:
                child.kill_group()
                child.schedule_restart(now)
                _print_warning(f"{child.name} ended with code {child.process.returncode}. Restarting it.")
            if child.restart_at is not None and now >= child.restart_at:
                self._restart(child, now)
        if self._is_pid_file_stale:
            self._write_pid_file()

    def _restart(self, child: ChildProcess, now: float) -> None:
        try:
            child.start()
        except OSError as error:  # Such as a full disk. The other children must keep running.
            child.started_at = now
            child.schedule_restart(now)
            _print_warning(f"Cannot start {child.name}: {error}. Retrying in {child.backoff_seconds:g} s.")
        else:
            self._write_pid_file()

    def stop(self, children: Sequence[ChildProcess]) -> None:
        for child in children:
            if child.process and child.is_alive:
                child.process.send_signal(child.stop_signal)
        for child in children:
            if child.process:
                with suppress(subprocess.TimeoutExpired):
                    child.process.wait(child.stop_timeout_seconds)
                child.kill_group()
            self.children.remove(child)
        self._write_pid_file()

    def _write_pid_file(self) -> None:
        entries = []
        for child in self.children:
            with suppress(psutil.Error):
                if child.process and child.is_alive:
                    start_time = _get_start_time(psutil.Process(child.process.pid))
                    entries.append({"name": child.name, "pid": child.process.pid, "born": start_time})
        try:
            self.data_directory.write_file(PID_FILE, json.dumps(entries))
            self._is_pid_file_stale = False
        except InvalidRequestError as error:
            # Only `kill_orphans` reads the file, so supervise and stopping must continue.
            if not self._is_pid_file_stale:
                _print_warning(str(error))
            self._is_pid_file_stale = True

    def kill_orphans(self) -> None:
        """Kill the children of a previous supervisor that got SIGKILL. They still hold the port and the database."""
        pid_file = self.data_directory.path / PID_FILE
        if not pid_file.exists():
            return
        for entry in reversed(json.loads(pid_file.read_text())):
            with suppress(psutil.Error):
                process = psutil.Process(entry["pid"])
                if abs(_get_start_time(process) - entry["born"]) > 0.05:
                    continue  # The pid has been reused.
                process_tree = [process, *process.children(recursive=True)]
                if entry["name"] == "Postgres":
                    process.send_signal(signal.SIGINT)
                    _wait_for_exit(process_tree, timeout_seconds=10)
                for member in process_tree:
                    with suppress(psutil.Error):
                        member.kill()
                _wait_for_exit(process_tree, timeout_seconds=5)


def _print_warning(message: str) -> None:
    """Write to stderr unbuffered and ignore errors, because it may be a file on a full disk."""
    with suppress(OSError):
        os.write(2, f"{message}\n".encode())


def _get_start_time(process: psutil.Process) -> float:
    """Return seconds since boot, which a change of the system clock does not affect."""
    return process.create_time() - psutil.boot_time()


def _wait_for_exit(processes: list[psutil.Process], timeout_seconds: float) -> None:
    """A zombie counts as exited, because in a container it may never be reaped."""
    deadline = time.monotonic() + timeout_seconds
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.02)


@contextmanager
def supervise(data_directory: DataDirectory) -> Iterator[Supervisor]:
    """Lock the data directory and yield its supervisor. On exit, stop the children in reverse order."""
    data_directory.create()
    lock = FileLock(data_directory.path / "up.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ConflictError(
            f"Runsite is already running on {data_directory.path}. "
            "Stop it first, or choose another directory with --data."
        ) from None
    supervisor = Supervisor(data_directory)
    try:
        supervisor.kill_orphans()
        yield supervisor
    finally:
        for child in supervisor.children[::-1]:
            supervisor.stop([child])
        lock.release()
