"""Arguments and options that several commands share, with their parsing and shell completion."""

import os
import re
import sys
from pathlib import Path

import click
lazy from click.shell_completion import CompletionItem

from runsite.cli.api_client import ApiClient
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import RUN_REF_PATTERN

POSITIVE_INTEGER = click.IntRange(min=1)


def _complete_from_api(path: str, field: str, prefix: str) -> list[str]:
    try:
        rows = ApiClient.from_environment().get(path)["results"]
    except InvalidRequestError:
        return []
    return [row[field] for row in rows if row[field].startswith(prefix)]


def complete_ref(context: object, parameter: object, prefix: str) -> list[str]:
    return _complete_from_api("runs/", "ref", prefix)


def complete_agent(context: object, parameter: object, prefix: str) -> list[str]:
    return _complete_from_api("agents/", "name", prefix)


def complete_agent_or_directory(context: object, parameter: object, prefix: str) -> list[str] | list[CompletionItem]:
    return complete_agent(context, parameter, prefix) or [CompletionItem(prefix, type="dir")]


def _export_data_directory(context: object, parameter: object, path: Path | None) -> None:
    """The settings and child processes read the data directory from the environment."""
    if path:
        os.environ["RUNSITE_DATA"] = str(path.expanduser().resolve())


ref_argument = click.argument("ref", shell_complete=complete_ref)
optional_ref_argument = click.argument("ref", required=False, shell_complete=complete_ref)
agent_argument = click.argument("agent", shell_complete=complete_agent)
project_option = click.option("--project", metavar="NAME", help="The project. Required if you are in several.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
revision_option = click.option(
    "--revision", type=POSITIVE_INTEGER, metavar="N", help="The revision. Default: the published one."
)
data_option = click.option(
    "--data",
    type=click.Path(path_type=Path),
    metavar="DIR",
    expose_value=False,
    callback=_export_data_directory,
    help="The data directory. Default: RUNSITE_DATA, or the per-user data directory.",
)


def build_run_path(ref: str) -> str:
    """Return the API path of a run, given its reference, its id or the URL of its page."""
    match = re.fullmatch(rf"(?:https?://.*/runs/)?({RUN_REF_PATTERN}|[0-9]{{1,18}})(?:/.*)?", ref.strip())
    if not match:
        raise InvalidRequestError(
            f"{ref[:100]!r} is not a run's reference, which is like analyst/20270102-0930-1a2b. See `runsite runs`."
        )
    return f"runs/{match[1]}/"


def build_agent_path(name: str) -> str:
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise InvalidRequestError(f"{name[:100]!r} is not an agent's name. See `runsite agents`.")
    return f"agents/{name}/"


def read_text_argument(text: str) -> str:
    """Return `text`, or standard input if it is `-`."""
    return sys.stdin.read() if text == "-" else text
