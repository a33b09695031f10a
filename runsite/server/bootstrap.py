"""Preparing the database: migrations, the first admin and project, and the terminal client's token."""

import json
import os
import sys

import django
from django.core import checks
from django.core.management import call_command
from django.db import connection, transaction

# These import models, so they must not load before `load_django()`.
lazy from django.db.migrations.executor import MigrationExecutor

from runsite.lib.data_directory import CLIENT_FILE, DataDirectory, get_public_url
from runsite.lib.errors import InvalidRequestError
from runsite.server import garbage_collection
lazy from agents.llm.catalog import adopt_environment_keys
lazy from runsite.accounts import credentials
lazy from runsite.accounts.models import Project, Role, User

MIGRATION_LOCK_ID = 0x72756E73  # The advisory lock that prevents concurrent migrations.


def load_django() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "runsite.settings"
    with garbage_collection.suspend_collection():
        django.setup()


def check_settings() -> None:
    errors = checks.run_checks(tags=["runsite"])
    if errors:
        raise InvalidRequestError("\n".join(f"{error.msg} {error.hint}" for error in errors))


def has_pending_migrations() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def prepare_database() -> None:
    check_settings()
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK_ID])
        try:
            if has_pending_migrations():
                print("Migrating the database…", file=sys.stderr)
                call_command("migrate", verbosity=0, skip_checks=True)
            _create_first_admin_and_project()
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [MIGRATION_LOCK_ID])
    for model in adopt_environment_keys():
        print(f"Model {model} ({model.model_id}) uses the key in the environment.", file=sys.stderr)


@transaction.atomic
def _create_first_admin_and_project() -> None:
    if not User.objects.exists():
        User.objects.create_superuser("admin")
    if not Project.objects.exists():
        project = Project.objects.create(name="team")
        for admin in User.objects.filter(is_superuser=True):
            project.memberships.create(user=admin, role=Role.ADMIN)


def write_client_file(data_directory: DataDirectory, url: str) -> None:
    token = data_directory.read_json(CLIENT_FILE).get("token", "")
    if not credentials.get_token_user(token):
        token = credentials.create_token(credentials.find_user(None), "runsite up")
    data_directory.write_file(CLIENT_FILE, json.dumps({"url": url, "token": token}))


def create_login_link(url: str, username: str | None = None) -> str:
    return (get_public_url() or url) + credentials.create_login_path(credentials.find_user(username))


def close_database() -> None:
    """Call this before temporary services stop, or the connection pool logs errors."""
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]
