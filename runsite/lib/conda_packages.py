"""Installing programs from conda-forge on first use: Postgres, Valkey (a Redis fork) and bubblewrap."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
lazy import rattler

from runsite.lib.data_directory import get_cache_directory
from runsite.lib.errors import InvalidRequestError

POSTGRES_VERSION = 18
SERVICE_PACKAGES = [f"postgresql={POSTGRES_VERSION}", "valkey-server"]


def install_service_programs() -> Path:
    """Install Postgres and Valkey if necessary, and return their `bin` directory."""
    remedy = "Check the network, or set DATABASE_URL and REDIS_URL to use your own."
    return install_conda_packages(f"services-{POSTGRES_VERSION}", SERVICE_PACKAGES, remedy)


def install_conda_packages(name: str, packages: list[str], remedy: str) -> Path:
    """Install `packages` into the cached environment `name` if necessary, and return its `bin` directory.

    `remedy` is appended to the error message if the installation fails.
    """
    prefix = get_cache_directory() / name
    with FileLock(get_cache_directory() / f"{name}.lock"):
        if not (prefix / "complete").exists():
            # Use a child process, because the installer's threads never exit.
            command = [sys.executable, "-P", "-m", __name__, str(prefix), *packages]
            if subprocess.run(command, stdout=2, check=False).returncode:
                raise InvalidRequestError(f"Could not fetch {' and '.join(packages)} from conda-forge. {remedy}")
            (prefix / "complete").touch()
    return prefix / "bin"


async def _install(prefix: str, *packages: str) -> None:
    print(f"Looking up {' and '.join(packages)} on conda-forge (only this once)…", flush=True)
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Fetching {len(records)} packages, {megabytes:.0f} MB…", flush=True)
    await rattler.install(records, prefix, show_progress=True)


if __name__ == "__main__":
    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as error:
        print(error, flush=True)
        os._exit(1)
    os._exit(0)  # The installer's threads can crash an interpreter that is shutting down.
