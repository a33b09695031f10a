"""Commands that list, publish, download and trust agents."""

from pathlib import Path

import click

from runsite.cli import agent_directory, arguments
from runsite.cli.api_client import ApiClient
from runsite.cli.arguments import build_agent_path
from runsite.cli.formatting import format_timestamp
from runsite.cli.output import print_result, print_status, print_table
from runsite.lib.formatting import format_count, truncate_line


@click.command("agents")
@click.argument("name", metavar="[AGENT]", required=False, shell_complete=arguments.complete_agent)
@arguments.project_option
def list_agents(name: str | None, project: str | None) -> None:
    """List the agents, or one agent's revisions."""
    client = ApiClient.from_environment()
    if name is None:
        _print_agents(client, project)
    else:
        _print_revisions(client, name, project)


def _print_agents(client: ApiClient, project: str | None) -> None:
    rows = [["AGENT", "PROJECT", "REVISION", "DESCRIPTION"]]
    for agent in sorted(client.iterate("agents/"), key=lambda agent: (agent["project"], agent["name"])):
        if project in (None, agent["project"]):
            description = truncate_line(agent["description"], 80)
            rows.append([agent["name"], agent["project"], str(agent["revision"]), description])
    print_table(rows)


def _print_revisions(client: ApiClient, name: str, project: str | None) -> None:
    revisions = list(client.iterate(f"{build_agent_path(name)}revisions/", project=project))
    published = next((revision for revision in revisions if not revision["draft"]), None)
    rows = [["REVISION", "STATE", "MADE", "BY"]]
    for revision in revisions:
        state = ""
        if revision is published:
            state = "published"
        elif revision["draft"]:
            state = "draft"
        created_at = format_timestamp(revision["created_at"])
        rows.append([str(revision["revision"]), state, created_at, revision["author"] or "built in"])
    print_table(rows)


@click.command("push")
@click.argument("target", metavar="[FOLDER|AGENT]", default=".", type=click.Path())
@click.option("--revision", type=arguments.POSITIVE_INTEGER, metavar="N", help="Republish revision N of AGENT.")
@arguments.project_option
def push_agent(target: str, revision: int | None, project: str | None) -> None:
    """Publish a directory as its agent's next revision. Ignored files and .env are not uploaded."""
    client = ApiClient.from_environment()
    if revision is None:
        published = agent_directory.upload_agent(client, Path(target), project, draft=False)
        summary = format_count(len(published["files"]), "file")
    else:
        name = target.rstrip("/")
        original = client.get(f"{build_agent_path(name)}revisions/{revision}/", project=project)
        published = client.post("agents/", name=name, project=project, files=original["files"])
        summary = f"a copy of revision {revision}"
    print_result(
        f"Published revision {published['revision']} of {published['name']} in {published['project']}: {summary}."
    )


@click.command("pull")
@arguments.agent_argument
@click.argument("directory", metavar="[FOLDER]", required=False, type=click.Path(path_type=Path))
@arguments.revision_option
@click.option("--force", is_flag=True, help="Overwrite files that differ.")
@arguments.project_option
def pull_agent(agent: str, directory: Path | None, revision: int | None, force: bool, project: str | None) -> None:
    """Download an agent's files into a directory, by default one named after the agent."""
    client = ApiClient.from_environment()
    path = build_agent_path(agent)
    if revision:
        path += f"revisions/{revision}/"
    response = client.get(path, project=project)
    files = response["files"]
    directory = directory or Path(agent)
    agent_directory.write_agent_files(directory, files, force=force)
    print_result(f"Revision {response['revision']} of {agent} is in {directory}: {format_count(len(files), 'file')}.")
    extra_names = sorted(agent_directory.list_file_names(directory.resolve()) - files.keys())
    if extra_names:
        print_status(f"The directory also has {', '.join(extra_names[:20])}. Remove what a push should not publish.")


@click.command("trust")
@arguments.agent_argument
@arguments.revision_option
@click.option("--revoke", is_flag=True, help="Run the revision in the sandbox again.")
@arguments.project_option
def trust_revision(agent: str, revision: int | None, revoke: bool, project: str | None) -> None:
    """Run one revision outside the sandbox, with the privileges of the server's OS user. Server admins only."""
    client = ApiClient.from_environment()
    grant = client.post(f"{build_agent_path(agent)}grants/", trusted=not revoke, revision=revision, project=project)
    location = "outside" if grant["trusted"] else "in"
    print_result(f"Revision {grant['revision']} of {agent} runs {location} the sandbox.")
