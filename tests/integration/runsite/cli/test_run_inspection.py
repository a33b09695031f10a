"""`runsite runs`, `logs` and `login`, and the commands that control a run."""

import json
import re
import subprocess
from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from runs.models import Run
from runsite.accounts.models import Role
from tests.support.clients import TOOLS_WITH_APPROVAL
from tests.support.mocks.http_server import ErrorReply, Latch, Reply, call_tool, loop_on_calculator
from tests.support.server import ROOT, find_free_port
from tests.support.terminal import COMMAND, Shell

API_KEY = "sk-" + "a" * 30


def parse_event_numbers(text):
    return [int(number) for number in re.findall(r"^@e(\d+)", text, re.MULTILINE)]


def test_runs_lists_newest_first_with_pending_interrupts_and_filters(tenant, shell):
    failed_run = tenant.run_agent(ErrorReply(400))
    asking_agent = tenant.create_agent(call_tool("ask_person", question="Which year?"), interactive=True)
    waiting_run = tenant.create_user().start_run(asking_agent).wait_until_parked()
    heading, first_row, second_row = shell("runs").stdout_text.splitlines()
    assert first_row.split()[:2] == [waiting_run.ref, "waiting"]
    assert first_row.endswith("asks: Which year?")
    assert "$0.0003" in first_row
    assert second_row.split()[:2] == [failed_run.ref, "failed"]
    assert heading.startswith("REF")
    for options in (
        ["--status", "failed"],
        ["--owner", "me"],
        ["--agent", failed_run.agent],
        ["--owner", failed_run.owner],
    ):
        assert [run["ref"] for run in shell.run_json("runs", *options)["runs"]] == [failed_run.ref]
    assert len(shell.run_json("runs", "--limit", 1)["runs"]) == 1
    assert "Choose from queued" in shell.run_rejected("runs", "--status", "done")


def test_run_detail_shows_stage_activity_and_next_commands(tenant, shell, mock_server):
    latch = mock_server.create_latch()
    delegate = tenant.create_agent(ErrorReply(400))
    run = tenant.start_run(
        call_tool("delegate", agent=delegate, task="Try."),
        call_tool("read_remote", url=latch.url),
        delegates=[delegate],
    )
    latch.wait_for_requests()
    detail = shell("runs", f"{tenant.url}/runs/{run.ref}/").stdout_text
    assert re.search(rf"● {run.agent} +running +{run.model} +2 .* ago +calling read_remote", detail)
    assert parse_event_numbers(shell.run_printed_command(re.search("see: .*", detail)[0]).stdout_text)
    assert "continue:" not in detail
    shell("kill", run.ref)
    logs = shell.run_printed_command(detail.splitlines()[-1]).stdout_text
    assert logs.endswith(f"run ended: cancelled · Killed by {run.owner}.\n")
    ended_detail = shell("runs", run.id).stdout_text
    assert ended_detail.endswith(f"see: runsite logs {run.ref}\ncontinue: runsite run --continue {run.ref}\n")
    assert [stage["turns"] for stage in shell.run_json("runs", run.ref)["stages"]] == [2, 0]


def test_following_next_commands_yields_each_filtered_event_once(tenant, shell):
    latch = Latch()
    delegate = tenant.create_agent(*[loop_on_calculator] * 4, Reply("Summed.", latch=latch))
    run = tenant.start_run(call_tool("delegate", agent=delegate, task="Add."), Reply("Done."), delegates=[delegate])
    output = shell("logs", run.ref, "--after", "@e0", "--agent", delegate, "--limit", 4, "--wait", "20s").stdout_text
    seen_numbers = []
    while (last_line := output.splitlines()[-1]).startswith("next: "):
        assert last_line.endswith(f"--wait 20s --agent {delegate} --limit 4")
        seen_numbers += parse_event_numbers(output)
        if len(seen_numbers) > 5:
            latch.release()
        output = shell.run_printed_command(last_line).stdout_text
    expected_numbers = [event["seq"] for event in run.get_events() if event["stage"] == f"{delegate}.1"]
    assert seen_numbers + parse_event_numbers(output) == expected_numbers
    assert last_line == "run ended: completed"


def test_logs_default_to_last_forty_events_and_json_paginates(tenant, shell):
    run = tenant.run_agent(loop_on_calculator, goal="Count up.")
    assert parse_event_numbers(shell("logs", run.ref).stdout_text) == list(range(run.seq - 39, run.seq + 1))
    page = shell.run_json("logs", run.ref, "--after", 0)
    assert page["v"] == 1
    assert page["cursor"] == "@e40"
    assert page["events"][2]["text"].endswith(": Count up.")
    next_page = json.loads(shell(*page["next"][1:]).stdout_text)
    assert next_page["events"][0]["seq"] == 41
    assert "next" not in next_page
    Run.objects.filter(pk=run.id).update(status="interrupted")
    logs = shell("logs", run.ref).stdout_text
    assert logs.endswith(f"run interrupted · continue: runsite run --continue {run.ref}\n")


def test_logs_without_ref_reads_latest_own_run_and_lists_other_active_runs(tenant, shell):
    assert "no run yet" in shell.run_rejected("logs")
    older_run = tenant.start_run(call_tool("echo", text="x"), tools=TOOLS_WITH_APPROVAL).wait_until_parked()
    newer_run = tenant.run_agent(Reply("Mine."))
    tenant.create_user().start_run(newer_run.agent)
    result = shell("logs")
    assert "Mine." in result.stdout_text
    assert newer_run.ref in result.stderr_text
    assert f"Also running: {older_run.ref}" in result.stderr_text


def test_full_prints_whole_masked_event_and_requires_full_steps_permission(tenant, shell):
    run = tenant.run_agent(call_tool("echo", text=f"{API_KEY} line\n", times=2000), Reply("Ok."))
    full_event = shell("logs", run.ref, "@e5", "--full").stdout_text
    assert full_event.count("*** line") == 2001
    assert API_KEY not in full_event + shell("logs", run.ref).stdout_text
    member_shell = Shell(tenant.create_user(), shell.directory)
    assert "owner and for admins" in member_shell.run_rejected("logs", run.ref, "@e5", "--full")
    assert parse_event_numbers(member_shell("logs", run.ref, "@e5").stdout_text) == [5]


def test_each_usage_error_is_one_line_with_remedy(tenant, shell):
    ref = tenant.run_agent(Reply("Ok.")).ref
    assert "runsite runs" in shell.run_rejected("logs", "nonsense")
    assert "runsite runs" in Shell(tenant.create_non_member(), shell.directory).run_rejected("runs", ref)
    assert "@e12" in shell.run_rejected("logs", ref, "--after", "yesterday")
    assert "past the run's last event" in shell.run_rejected("logs", ref, "--after", "@e999")
    assert "5m at most" in shell.run_rejected("logs", ref, "--wait", "6m")
    assert "does not combine" in shell.run_rejected("logs", ref, "--follow", "--json")
    assert "has no stage" in shell.run_rejected("logs", ref, "--stage", "draft")
    assert "runsite up" in shell.run_rejected("runs", RUNSITE_URL=f"http://127.0.0.1:{find_free_port()}")
    assert "not as Runsite does" in shell.run_rejected("runs", RUNSITE_URL=tenant.mock_server.url)
    tenant.owner.user.tokens.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert f"runsite login {tenant.url}" in shell.run_rejected("runs")


def test_login_stores_token_only_for_its_server(tenant, shell):
    token = shell.environment.pop("RUNSITE_TOKEN")
    del shell.environment["RUNSITE_URL"]
    assert "not signed in" in shell.run_rejected("runs")
    assert "revoked" in shell.run_rejected("login", tenant.url, stdin="rs_wrong\n")
    terminal = shell.start_terminal("login", f"{tenant.url}/")
    terminal.wait_for_text("/tokens/").send_keys(f" {token}\n")
    assert terminal.wait_for_exit() == 0
    assert token not in terminal.text
    assert tenant.owner.user.username in terminal.text
    assert next(shell.directory.rglob("login.json")).stat().st_mode & 0o777 == 0o600
    assert "No runs yet" in shell("runs").stdout_text
    assert "not signed in" in shell.run_rejected("runs", RUNSITE_URL=tenant.mock_server.url)
    shell("logout")
    assert "not signed in" in shell.run_rejected("runs")


def test_member_sends_note_decides_and_stops_from_cli(tenant, shell, mock_server):
    latch = mock_server.create_latch()
    parallel_calls = Reply("", [("echo", {"text": "a"}), ("echo", {"text": "b"})])
    run = tenant.start_run(
        parallel_calls, call_tool("read_remote", url=latch.url), Reply("So far."), tools=TOOLS_WITH_APPROVAL
    )
    first_approval, second_approval = run.wait_for_pending("approvals", 2)
    member_shell = Shell(tenant.create_user(), shell.directory)
    viewer_shell = Shell(tenant.create_user(Role.VIEWER), shell.directory)
    assert "member role" in viewer_shell.run_rejected("deny", run.ref, "--id", first_approval["id"])
    assert f"--id {second_approval['id']}" in member_shell.run_rejected("approve", run.ref)
    member_shell("note", run.ref, "Hurry.")
    member_shell("approve", run.ref, "--id", first_approval["id"], "--arguments", '{"text": "c"}')
    member_shell("deny", run.ref, "--reason", "Not b.")
    latch.wait_for_requests()
    assert "no question waits" in member_shell.run_rejected("answer", run.ref, "Yes.")
    member_shell("stop", run.ref)
    latch.release()
    assert run.wait_until_ended().status == "stopped"
    assert "Hurry." in str(tenant.script.requests[1])
    assert tenant.script.get_tool_results(1)[0].endswith("\nc")
    assert "Not b." in tenant.script.get_tool_results(1)[1]


def test_shell_completion_lists_refs_and_no_color_disables_color(tenant, shell):
    ref = tenant.run_agent(Reply("Ok.")).ref
    assert "_RUNSITE_COMPLETE=bash_complete" in shell("completion", "bash").stdout_text
    assert ref in shell(_RUNSITE_COMPLETE="bash_complete", COMP_WORDS="runsite logs ag", COMP_CWORD="2").stdout_text
    color_terminal = shell.start_terminal("runs")
    plain_terminal = shell.start_terminal("runs", NO_COLOR="1")
    assert color_terminal.wait_for_exit() == 0
    assert plain_terminal.wait_for_exit() == 0
    assert color_terminal.text == plain_terminal.text
    assert b"\x1b" in color_terminal.raw
    assert b"\x1b" not in plain_terminal.raw


def test_client_commands_do_not_import_django(shell):
    imported = shell("runs", PYTHONPROFILEIMPORTTIME="1").stderr_text
    assert "urllib3" in imported
    assert not re.search(r"\| +(django|pydantic|rich)\b", imported)


def test_command_reference_is_up_to_date(shell):
    assert shell("manual").stdout_text == (ROOT / "docs/commands.md").read_text(), (
        "Run: runsite manual > docs/commands.md"
    )


def test_documented_script_follows_run_to_completion(tenant, shell):
    script = (ROOT / "docs/terminal.md").read_text().split("```sh")[2].partition("```")[0]
    environment = shell.environment | {"PATH": f"{Path(COMMAND).parent}:{shell.environment['PATH']}"}
    stdout = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True, check=True).stdout
    run = json.loads(stdout.splitlines()[-1])
    assert parse_event_numbers(stdout) == list(range(1, run["seq"] + 1))
    assert "Kettles" in run["answer"]
