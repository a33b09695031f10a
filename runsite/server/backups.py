"""Backup and restore. A backup is a zip archive of the secret key and a `pg_dump`, which includes all stored files."""

import os
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import IO

import psycopg
from django.db.models.functions import Now
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from runsite.lib.conda_packages import install_service_programs
from runsite.lib.data_directory import SECRET_KEY_FILE, DataDirectory
from runsite.lib.errors import ConflictError, InvalidRequestError
from runsite.lib.formatting import format_count
from runsite.server import bootstrap, services
lazy from runs.evals.models import Evaluation
lazy from runs.services.restore import suspend_restored_runs

DUMP_FILE = "database.dump"


def _start_client(
    data_directory: DataDirectory, program: str, *options: str, stderr: IO[bytes], stdout: int | None = None
) -> subprocess.Popen[bytes]:
    """Start `pg_dump` or `pg_restore`. For an external database, prefer the operator's own client."""
    installed_program = shutil.which(program) if os.environ.get("DATABASE_URL") else None
    executable = installed_program or str(install_service_programs() / program)
    parameters = {name: str(value) for name, value in conninfo_to_dict(data_directory.get_database_url()).items()}
    environment = dict(os.environ)
    if "password" in parameters:  # Other users can read a command line.
        environment["PGPASSWORD"] = parameters.pop("password")
    command = [executable, "--dbname", make_conninfo(**parameters), *options]
    return subprocess.Popen(command, env=environment, stdout=stdout, stderr=stderr)


def _wait_for_client(client: subprocess.Popen[bytes], stderr: IO[bytes]) -> None:
    if client.wait():
        stderr.seek(0)
        raise InvalidRequestError(stderr.read(2000).decode(errors="replace").strip())


def create_backup(data_directory: DataDirectory, backup_path: Path) -> None:
    if backup_path.exists():
        raise ConflictError(f"{backup_path} exists already. Choose another name.")
    if not os.environ.get("RUNSITE_SECRET_KEY") and not (data_directory.path / SECRET_KEY_FILE).exists():
        raise InvalidRequestError(
            f"{data_directory.path} has no secret key. Check --data, or set RUNSITE_SECRET_KEY to the server's value."
        )
    try:
        with (
            services.ensure_services(data_directory),
            tempfile.NamedTemporaryFile(dir=backup_path.parent, prefix=f".{backup_path.name}.") as temporary_file,
            tempfile.TemporaryFile() as stderr,
        ):
            client = _start_client(data_directory, "pg_dump", "--format=custom", stdout=subprocess.PIPE, stderr=stderr)
            with client, zipfile.ZipFile(temporary_file, "w") as archive:
                archive.writestr(SECRET_KEY_FILE, data_directory.get_secret_key())
                with archive.open(DUMP_FILE, "w", force_zip64=True) as member:
                    assert client.stdout
                    shutil.copyfileobj(client.stdout, member)
                _wait_for_client(client, stderr)
            temporary_file.flush()
            os.fsync(temporary_file.fileno())
            os.link(temporary_file.name, backup_path)  # Last, so that a failed backup leaves no file.
    except OSError as error:
        raise InvalidRequestError(f"Cannot write {backup_path}: {error.strerror}.") from None


def restore_backup(data_directory: DataDirectory, backup_path: Path, *, resume: bool) -> str:
    """Restore into an empty database, and return a summary. Unless `resume` is set, active runs are interrupted."""
    try:
        with zipfile.ZipFile(backup_path) as archive, tempfile.NamedTemporaryFile() as dump:
            secret_key = archive.read(SECRET_KEY_FILE).decode()
            with archive.open(DUMP_FILE) as member:
                shutil.copyfileobj(member, dump)
            dump.flush()
            return _restore_dump(data_directory, dump.name, secret_key, resume)
    except zipfile.BadZipFile, KeyError:
        raise InvalidRequestError(f"{backup_path} is not a whole backup of Runsite.") from None


def _restore_dump(data_directory: DataDirectory, dump_path: str, secret_key: str, resume: bool) -> str:
    if os.environ.get("RUNSITE_SECRET_KEY", secret_key) != secret_key:
        raise InvalidRequestError(
            "RUNSITE_SECRET_KEY is not the backup's, so stored keys could not be decrypted. "
            f"Use the {SECRET_KEY_FILE} in its zip."
        )
    with services.ensure_services(data_directory), tempfile.TemporaryFile() as stderr:
        services.require_services(data_directory)
        with psycopg.connect(data_directory.get_database_url()) as database:
            if database.execute("SELECT FROM pg_tables WHERE schemaname = current_schema()").rowcount:
                raise ConflictError(
                    "The database is not empty. Restore into a new data directory, or an empty database."
                )
        options = ("--no-owner", "--no-privileges", "--single-transaction", dump_path)
        client = _start_client(data_directory, "pg_restore", *options, stderr=stderr)
        _wait_for_client(client, stderr)
        data_directory.write_file(SECRET_KEY_FILE, secret_key)
        bootstrap.load_django()
        bootstrap.prepare_database()
        summary = "Restored." if resume else f"Restored. {_suspend_active_work()}"
        bootstrap.close_database()
    return summary


def _suspend_active_work() -> str:

    # First, because ending one case of an active evaluation starts the next.
    Evaluation.objects.filter(ended_at=None).update(stopped=True, ended_at=Now())
    interrupted_count, parked_count = suspend_restored_runs()
    return (
        f"{format_count(interrupted_count, 'run')} that had been going can be continued. "
        f"Still parked on an approval or question, with a warning: {format_count(parked_count, 'run')}."
    )
