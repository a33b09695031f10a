"""Commands that maintain a server. They run on the server's machine."""

from pathlib import Path

import click

from runsite.cli import arguments
from runsite.cli.output import print_result
from runsite.lib.data_directory import DataDirectory
lazy from runsite.server import backups, bootstrap, doctor, services


@click.command("migrate")
@arguments.data_option
def migrate_database() -> None:
    """Apply pending database migrations, as `up` does when it starts."""
    data_directory = DataDirectory.from_environment()
    with services.ensure_services(data_directory):
        services.require_services(data_directory)
        bootstrap.load_django()
        bootstrap.prepare_database()
        bootstrap.close_database()


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@arguments.data_option
def create_backup(file: Path) -> None:
    """Save a consistent snapshot of all data, without stopping runs.

    FILE contains the secret key, so protect it like the server itself.
    """
    backups.create_backup(DataDirectory.from_environment(), file)
    print_result(f"Saved {file}, {file.stat().st_size / 2**20:,.1f} MB.")


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@arguments.data_option
@click.option(
    "--resume", is_flag=True, help="Resume active runs. Safe only if the old server did nothing after the backup."
)
def restore_backup(file: Path, resume: bool) -> None:
    """Restore a backup into a new data directory or an empty database.

    Active runs end as interrupted, and can be continued. Runs parked on an approval or question stay parked.
    """
    print_result(backups.restore_backup(DataDirectory.from_environment(), file, resume=resume))


@click.command("doctor")
@arguments.data_option
def check_server() -> None:
    """Check the services, sandbox, models and workers, and print a remedy for each failure.

    Exit codes: 0 all checks passed; 1 a check failed.
    """
    exit_code = 0
    for result in doctor.run_checks(DataDirectory.from_environment()):
        print_result(f"{'✓' if result.passed else '✗'} {result.name}: {result.message}")
        if not result.passed:
            exit_code = 1
    raise SystemExit(exit_code)
