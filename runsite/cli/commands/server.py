"""Commands that start server processes. They run on the server's machine."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from runsite.cli import arguments
from runsite.lib.data_directory import DEFAULT_HOST, DEFAULT_PORT, DataDirectory
from runsite.lib.errors import InvalidRequestError
lazy from runsite.accounts import credentials
lazy from runsite.server import bootstrap, network, services
lazy from runsite.server.local_code import LocalAgentOptions
lazy from runsite.server.up import run_server
lazy from runsite.server.web import run_web_server
lazy from runsite.server.worker import run_worker

HUB_MODEL_NAME = r"\w[\w.-]*/[\w.-]+(?<!\.gguf)(:[\w./-]+)?"

host_option = click.option("--host", default=DEFAULT_HOST, metavar="HOST", help="The address to listen on.")
port_option = click.option(
    "--port", type=click.IntRange(1, 65535), default=DEFAULT_PORT, metavar="N", help="The port to listen on."
)
allow_network_option = click.option(
    "--allow-network", is_flag=True, help="Allow a --host that other machines can reach."
)


def _resolve_model_source(source: str | None) -> str | None:
    """Validate the value of --local-model, and make it absolute if it is a path."""
    if not source:
        return source
    path = Path(source).expanduser()
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InvalidRequestError(f"{source} is not a GGUF file.")
        return str(path.absolute())
    if re.fullmatch(HUB_MODEL_NAME, source):
        return source
    raise InvalidRequestError(f"{source} is neither a file nor a Hugging Face name such as owner/repository:Q4_K_M.")


@click.command("up")
@arguments.data_option
@host_option
@port_option
@allow_network_option
@click.option(
    "--workers",
    "worker_count",
    type=click.IntRange(0, 64),
    default=1,
    metavar="N",
    help="The number of worker processes.",
)
@click.option("--no-browser", is_flag=True, help="Do not open a browser.")
@click.option(
    "--local-model",
    is_flag=False,
    flag_value="",
    metavar="[GGUF FILE OR HUB NAME]",
    help="Install and serve an open model, which needs no API key.",
)
@click.option("--agent", metavar="MODULE:NAME", help="Serve your own `def chat(message, session)`.")
@click.option("--tools", metavar="MODULE:NAME", help="A list of tool functions, for --agent or the built-in loop.")
@click.option("--model", metavar="NAME|MODULE:NAME", help="The agent's model: a configured model, or a function.")
@click.option("--system", metavar="TEXT", help="The agent's instructions.")
@click.option("--max-steps", type=click.IntRange(1, 100_000), metavar="N", help="The maximum model calls per turn.")
@click.option("--name", metavar="NAME", help="The agent's name. Default: the name of its module.")
@click.option(
    "--python",
    type=click.Path(path_type=Path),
    help="The agent's interpreter. Default: .venv, or the active environment.",
)
@click.option(
    "--folder",
    "directory",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=".",
    metavar="DIR",
    help="The directory that contains the agent's modules.",
)
def start_server(
    host: str,
    port: int,
    allow_network: bool,
    worker_count: int,
    no_browser: bool,
    local_model: str | None,
    **agent_options: Any,
) -> None:
    """Start Postgres, Redis, the web server and a worker."""
    network.configure_host(host, allow_network)
    run_server(
        host,
        port,
        worker_count=worker_count,
        open_browser=not no_browser,
        local_model_source=_resolve_model_source(local_model),
        local_agent=LocalAgentOptions(**agent_options),
    )


@click.command("login-link")
@click.argument("username", required=False)
@arguments.data_option
@click.option("--remove-two-factor", is_flag=True, help="Also remove the user's second factor, if they have lost it.")
def print_login_link(username: str | None, remove_two_factor: bool) -> None:
    """Print a single-use sign-in link, by default for the first server admin."""
    data_directory = DataDirectory.from_environment()
    services.require_services(data_directory)
    bootstrap.load_django()
    if remove_two_factor:
        user = credentials.find_user(username)
        credentials.remove_second_factors(user, actor=user)
    print(bootstrap.create_login_link(data_directory.get_local_url(), username))


@click.command("web")
@arguments.data_option
@host_option
@port_option
@allow_network_option
def start_web(host: str, port: int, allow_network: bool) -> None:
    """Start one web process. Postgres and Redis must already be running."""
    network.configure_host(host, allow_network)
    network.check_port(host, port)
    services.require_services(DataDirectory.from_environment())
    os.environ["DJANGO_SETTINGS_MODULE"] = "runsite.settings"
    run_web_server(host, port)


@click.command("worker")
@arguments.data_option
@click.option("--queue", "queues", multiple=True, metavar="NAME", help="Take runs from this queue. Default: runs.")
@click.option("--run", "run_ref", metavar="REF", help="Execute only this run, and exit when it ends.")
def start_worker(queues: Sequence[str], run_ref: str | None) -> None:
    """Start one worker process. Postgres and Redis must already be running."""
    services.require_services(DataDirectory.from_environment())
    bootstrap.load_django()
    run_worker(queues, run_ref)
