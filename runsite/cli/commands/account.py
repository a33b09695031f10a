"""`runsite login` and `runsite logout`."""

import json
import os
import sys
from getpass import getpass

import click

from runsite.cli.api_client import LOGIN_FILE, ApiClient
from runsite.cli.output import print_status
from runsite.lib.data_directory import DataDirectory
from runsite.lib.errors import InvalidRequestError


@click.command("login")
@click.argument("url")
def log_in(url: str) -> None:
    """Store an API token for the server at URL.

    The token is read from a prompt, or from standard input.
    """
    url = ApiClient(url, "").url  # Validate the URL before prompting.
    line = getpass(f"Make a token at {url}/tokens/ and paste it: ") if sys.stdin.isatty() else sys.stdin.readline()
    token = line.strip()
    if not token:
        raise InvalidRequestError(f"No token was given. Make one at {url}/tokens/.")
    user = ApiClient(url, token).get("me/")
    data_directory = DataDirectory.from_environment()
    data_directory.create()
    data_directory.write_file(LOGIN_FILE, json.dumps({"url": url, "token": token}))
    print_status(f"Signed in to {url} as {user['username']}.")
    if os.environ.get("RUNSITE_URL") or os.environ.get("RUNSITE_TOKEN"):
        print_status("RUNSITE_URL and RUNSITE_TOKEN take precedence while they are set.")


@click.command("logout")
def log_out() -> None:
    """Delete the stored token. It stays valid until you revoke it on the API tokens page."""
    (DataDirectory.from_environment().path / LOGIN_FILE).unlink(missing_ok=True)
    print_status("Signed out.")
