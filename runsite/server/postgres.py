"""The embedded Postgres. It listens only on a Unix socket, in a directory that no other user can access."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import psycopg

from runsite.lib.conda_packages import POSTGRES_VERSION, install_service_programs
from runsite.lib.errors import InvalidRequestError
from runsite.server.supervisor import ChildProcess, Supervisor

NOBODY_UID = 65534
# Postgres refuses to run as root. Each launcher changes its uid but keeps its access to root's directories.
UNSHARE_LAUNCHER = ["unshare", "--user", f"--map-user={NOBODY_UID}", f"--map-group={NOBODY_UID}"]
SETPRIV_LAUNCHER = [
    *("setpriv", f"--reuid={NOBODY_UID}", f"--regid={NOBODY_UID}", "--clear-groups", "--securebits=+no_setuid_fixup"),
    *("--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
]


def start_postgres(supervisor: Supervisor) -> None:
    """Create the cluster if necessary, start it, and wait until it accepts connections."""
    data_directory = supervisor.data_directory
    bin_directory = install_service_programs()
    (data_directory.path / "postgres").mkdir(mode=0o700, exist_ok=True)
    cluster = data_directory.path / "postgres" / str(POSTGRES_VERSION)
    socket_directory = data_directory.get_socket_directory()
    launcher, owner_uid = get_unprivileged_launcher()
    if not cluster.exists():
        _create_cluster([*launcher, bin_directory / "initdb"], cluster, owner_uid)
    _change_owner(cluster, owner_uid)

    def remove_stale_locks() -> None:
        # This is safe because we hold the data directory's lock and the previous server has exited.
        # Postgres would not remove them itself while that server's pid exists as a zombie.
        for lock_path in (cluster / "postmaster.pid", socket_directory / ".s.PGSQL.5432.lock"):
            lock_path.unlink(missing_ok=True)

    options = ["-k", str(socket_directory), "-p", "5432", "-c", "listen_addresses=", "-c", "max_connections=200"]
    child = ChildProcess(
        "Postgres",
        [*launcher, bin_directory / "postgres", "-D", cluster, *options],
        stop_signal=signal.SIGINT,
        stop_timeout_seconds=30,
        log_path=data_directory.get_log_path("postgres"),
        before_start=remove_stale_locks,
    )
    supervisor.start(child)
    supervisor.wait_until(lambda: _try_create_database(data_directory.get_database_url()), child)


def get_unprivileged_launcher() -> tuple[list[str], int | None]:
    """Return a command prefix that drops root, and the uid that must own the cluster, if it matters."""
    if os.geteuid() != 0:
        return [], None
    for launcher, owner_uid in ((UNSHARE_LAUNCHER, 0), (SETPRIV_LAUNCHER, NOBODY_UID)):
        if shutil.which(launcher[0]) and subprocess.run([*launcher, "true"], capture_output=True).returncode == 0:
            return launcher, owner_uid
    raise InvalidRequestError("Postgres will not run as root here. Run as an ordinary user, or set DATABASE_URL.")


def _change_owner(directory: Path, uid: int | None) -> None:
    if uid is not None and directory.stat().st_uid != uid:
        for path in (*directory.rglob("*"), directory):
            os.chown(path, uid, uid, follow_symlinks=False)


def _create_cluster(initdb_command: list[str | Path], cluster: Path, owner_uid: int | None) -> None:
    staging = cluster.with_suffix(".new")  # So that an interrupted first start leaves no incomplete cluster.
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(mode=0o700)
    _change_owner(staging, owner_uid)
    locale_options = ["--encoding=UTF8", "--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
    auth_options = ["--username=runsite", "--auth-local=trust", "--auth-host=reject"]
    command = [*initdb_command, "-D", staging, *locale_options, *auth_options]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise InvalidRequestError(f"Could not create the database.\n{result.stderr}")
    staging.rename(cluster)


def _try_create_database(url: str) -> bool:
    """Create the `runsite` database if it is missing. Return False if Postgres does not accept connections yet."""
    try:
        with psycopg.connect(url, dbname="postgres", autocommit=True) as connection:
            if not connection.execute("SELECT FROM pg_database WHERE datname = 'runsite'").rowcount:
                connection.execute("CREATE DATABASE runsite")
    except psycopg.OperationalError:
        return False
    return True
