"""The `runsite` command. Slow imports are lazy, so that client commands start quickly."""

import io
import sys

import click

from runsite.cli.commands import (
    account,
    agents,
    ask_why,
    control,
    documentation,
    evals,
    logs,
    maintenance,
    reports,
    run,
    runs,
    secrets,
    server,
)
from runsite.cli.output import print_status
from runsite.lib.errors import InvalidRequestError

# In the order of `runsite manual`.
COMMANDS = [
    run.start_run,
    runs.list_runs,
    logs.print_logs,
    ask_why.open_copy,
    control.stop_run,
    control.kill_run,
    control.send_note,
    control.answer_question,
    control.approve_call,
    control.deny_call,
    control.emit_event,
    reports.print_agent_status,
    reports.print_trace,
    reports.score_run,
    reports.audit_run,
    reports.print_report,
    reports.export_run,
    agents.list_agents,
    agents.push_agent,
    agents.pull_agent,
    agents.trust_revision,
    evals.evaluate_agent,
    secrets.manage_secrets,
    account.log_in,
    account.log_out,
    documentation.search_docs,
    documentation.print_completion_script,
    documentation.print_manual,
    server.start_server,
    server.print_login_link,
    server.start_web,
    server.start_worker,
    maintenance.migrate_database,
    maintenance.create_backup,
    maintenance.restore_backup,
    maintenance.check_server,
]

app = click.Group(
    "runsite",
    COMMANDS,
    help="A team's shared server for AI agent runs.",
    context_settings={"show_default": True, "max_content_width": 110},
)
click.version_option(package_name="runsite")(app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="runsite")
    except InvalidRequestError as error:
        print_status(f"runsite: {error}")
        sys.exit(2)
