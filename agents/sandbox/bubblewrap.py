"""The bubblewrap sandbox: no network, no view of the server's files or processes, and bounded memory."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

import psutil
from django.conf import settings

from agents.sandbox.requirements import BASE_INTERPRETER
from runsite.lib.conda_packages import install_conda_packages
from runsite.lib.data_directory import DataDirectory
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import truncate_line

SYSTEM_PATHS = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc/ld.so.cache",
    "/etc/ssl/certs",
    "/etc/alternatives",
    "/etc/fonts",
)
ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "PYTHONHASHSEED": "0",  # A set must have the same order in a replay or a re-execution.
}
SCRATCH_DIRECTORIES = ("/tmp", "/dev/shm")
MAX_SCRATCH_BYTES = 256 * 2**20
MAX_SCRATCH_FILES = 10_000
MAX_PROCESS_COUNT = 64
IDLE_PROCESS_COUNT = 3  # Bubblewrap's two processes and the interpreter.


@cache
def find_bubblewrap() -> str:
    """Return the path of a working `bwrap`, or raise InvalidRequestError.

    Only success is cached, so repairing the machine needs no restart.
    """
    if sys.platform != "linux" or settings.SANDBOX == "off":
        raise InvalidRequestError("It is turned off." if settings.SANDBOX == "off" else "bubblewrap needs Linux.")
    # Prefer the system's: where user namespaces are restricted, only that one has the permission.
    path = (
        settings.SANDBOX
        or shutil.which("bwrap")
        or str(install_conda_packages("sandbox", ["bubblewrap"], "Install it.") / "bwrap")
    )
    try:
        command = [*build_command(path, {}), str(BASE_INTERPRETER), "-ISc", ""]
        subprocess.run(command, env=ENVIRONMENT, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        detail = getattr(error, "stderr", b"").decode(errors="replace") or str(error)
        raise InvalidRequestError(truncate_line(detail, 300)) from None
    return path


def build_command(bubblewrap_path: str, mounts: Mapping[str, Path]) -> list[str]:
    """Return the prefix of a sandboxed command. `mounts` maps paths in the sandbox to directories that it may read."""
    command = [bubblewrap_path, "--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent"]
    command += ["--cap-drop", "ALL", "--uid", "1000", "--gid", "1000", "--hostname", "sandbox"]
    command += ["--proc", "/proc", "--dev", "/dev"]
    for directory in SCRATCH_DIRECTORIES:
        command += ["--size", str(MAX_SCRATCH_BYTES), "--tmpfs", directory]
    readable_paths = [*SYSTEM_PATHS, sys.base_prefix, str(BASE_INTERPRETER.parents[1])]
    for path in dict.fromkeys(readable_paths):
        command += ["--ro-bind-try", path, path]
    data_path = DataDirectory.from_environment().path
    if data_path.exists() and any(data_path.is_relative_to(path) for path in readable_paths):
        command += ["--tmpfs", str(data_path), "--remount-ro", str(data_path)]  # Hide it under an empty mount.
    for mount_point, source in mounts.items():
        command += ["--ro-bind", str(source), mount_point]
    return [*command, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/", "--"]


def get_resource_limits() -> dict[str, int]:
    """Return the limits of each process. `describe_exceeded_limit` checks the processes' totals."""
    memory_bytes = settings.SANDBOX_MEGABYTES * 2**20
    return {"RLIMIT_DATA": memory_bytes, "RLIMIT_FSIZE": MAX_SCRATCH_BYTES, "RLIMIT_NPROC": 2048, "RLIMIT_CORE": 0}


def describe_exceeded_limit(pid: int, max_process_count: int = MAX_PROCESS_COUNT) -> str:
    """Return the limit that the sandbox `pid` exceeds as a verb phrase, or an empty string."""
    with suppress(psutil.Error):
        descendants = psutil.Process(pid).children(recursive=True)
        if len(descendants) + 1 > max_process_count:
            return f"started more than {max_process_count} processes"
        memory_bytes = 0
        for process in descendants:
            with suppress(psutil.Error):
                memory_bytes += process.memory_info().rss
        if memory_bytes > settings.SANDBOX_MEGABYTES * 2**20:
            return f"used more than {settings.SANDBOX_MEGABYTES:,} MB of memory"
    return ""


def _walk_scratch_directories(pid: int) -> Iterator[tuple[str, int]]:
    """Yield each path that the sandbox `pid` can write, with its ctime. A directory gets 0: only its entries matter."""
    root = f"/proc/{psutil.Process(pid).children()[0].pid}/root"
    directories = [root + directory for directory in SCRATCH_DIRECTORIES]
    while directories:
        with os.scandir(directories.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    directories.append(entry.path)
                    yield entry.path, 0
                else:
                    yield entry.path, entry.stat(follow_symlinks=False).st_ctime_ns


def list_scratch_files(pid: int) -> set[tuple[str, int]]:
    with suppress(OSError, psutil.Error, IndexError):
        return set(islice(_walk_scratch_directories(pid), MAX_SCRATCH_FILES))
    return set()


def has_residual_state(pid: int, initial_files: set[tuple[str, int]]) -> bool:
    """Return whether the sandbox `pid` has extra processes, or scratch files that are not in `initial_files`.

    Scratch directories that cannot be read count as changed.
    """
    if describe_exceeded_limit(pid, IDLE_PROCESS_COUNT):
        return True
    with suppress(OSError, psutil.Error, IndexError):
        return any(file not in initial_files for file in _walk_scratch_directories(pid))
    return True
