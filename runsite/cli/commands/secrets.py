"""`runsite secret`: environment variables for an agent's code."""

import re
import sys
from getpass import getpass

import click

from runsite.cli import arguments
from runsite.cli.api_client import ApiClient
from runsite.cli.arguments import build_agent_path
from runsite.cli.output import print_result
from runsite.lib.errors import InvalidRequestError


@click.group("secret")
def manage_secrets() -> None:
    """Manage the secrets that an agent's code receives as environment variables. Project admins only."""


@manage_secrets.command("set")
@arguments.agent_argument
@click.argument("name")
@arguments.project_option
def set_secret(agent: str, name: str, project: str | None) -> None:
    """Set a secret. The value is read from a prompt or standard input, to keep it out of the shell history."""
    path = f"{build_agent_path(agent)}secrets/"
    client = ApiClient.from_environment()
    if "=" in name:
        raise InvalidRequestError("Give only the name. The value is read from a prompt or from standard input.")
    value = getpass(f"{name}: ") if sys.stdin.isatty() else sys.stdin.read()
    client.post(path, name=name, value=value, project=project)
    print_result(f"Set {name} for {agent}. Its next runs have it.")


@manage_secrets.command("list")
@arguments.agent_argument
@arguments.project_option
def list_secrets(agent: str, project: str | None) -> None:
    """List the names of an agent's secrets."""
    for secret in ApiClient.from_environment().iterate(f"{build_agent_path(agent)}secrets/", project=project):
        print_result(secret["name"])


@manage_secrets.command("remove")
@arguments.agent_argument
@click.argument("name")
@arguments.project_option
def remove_secret(agent: str, name: str, project: str | None) -> None:
    """Remove a secret."""
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise InvalidRequestError(f"{name[:100]!r} is not a secret's name. See `runsite secret list`.")
    ApiClient.from_environment().delete(f"{build_agent_path(agent)}secrets/{name}/", project)
    print_result(f"Removed {name} from {agent}.")
