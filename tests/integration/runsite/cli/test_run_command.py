"""`runsite run`, piped and on a terminal."""

import re

import pytest

from tests.support.clients import TOOLS_WITH_APPROVAL, decide_approval
from tests.support.mocks.http_server import ErrorReply, Latch, Reply, call_tool, loop_on_calculator
from tests.support.scenarios.cli import wait_for_latest_run
from tests.support.waiting import wait_until

CONTROL_SEQUENCES = "\x1b]0;owned\x07\x1b[2J\x9b31m\rover [red]x[/red]"


def test_piped_run_prints_progress_to_stderr_and_answer_to_stdout(tenant, shell):
    delegate = tenant.create_agent(Reply("Drafted."))
    lead_agent = tenant.create_agent(
        call_tool("delegate", agent=delegate, task="Draft it."), Reply("All **done**."), delegates=[delegate]
    )
    result = shell("run", lead_agent, "Write.")
    ref = wait_for_latest_run(tenant).ref
    lines = result.stderr_text.splitlines()
    assert result.stdout_text == "All **done**.\n"
    assert "\x1b" not in result.stderr_text
    assert lines[0] == f"runsite: {ref} started · watch: runsite logs {ref}"
    assert re.search(rf"^\[0:\d\d\] ✓ stage {delegate}\.1 · [\d.]+s$", result.stderr_text, re.MULTILINE)
    assert "1 turn · 0 tool calls · 100 tokens in, 20 out · $0.0003" in lines[-3]
    assert delegate in lines[-3]
    assert lines[-2].startswith(f"runsite: {ref} completed")
    assert lines[-1] == f"{tenant.url}/runs/{ref}/"


def test_terminal_shows_finished_running_and_queued_stages_in_one_block(tenant, shell):
    latch = Latch()
    delegate = tenant.create_agent(Reply("First."), Reply("Second.", latch=latch), Reply("Third."))
    model = tenant.model["name"]
    calls = [("delegate", {"agent": delegate, "task": f"Part {index}."}) for index in range(3)]
    lead_agent = tenant.create_agent(Reply("", calls), Reply("Joined."), delegates=[delegate], slots=1)
    terminal = shell.start_terminal("run", lead_agent, "Go.").wait_for_text(
        f"  ✓ {delegate}.1", f"  ● {delegate}.2 · {model}", f"  · {delegate}.3"
    )
    assert terminal.text.count(f"{wait_for_latest_run(tenant).ref} · running · {delegate}.2") == 1
    assert terminal.text.index("is queued: Part 0.") < terminal.text.index(" · running · ")
    latch.release()
    assert terminal.wait_for_exit() == 0
    assert " · running · " not in terminal.text
    assert terminal.text.endswith("/\nJoined.")


def test_continued_run_marks_reused_stages_and_accepts_note_and_limit(tenant, shell):
    delegate = tenant.create_agent(Reply("Drafted."))
    lead_agent = tenant.create_agent(
        call_tool("delegate", agent=delegate, task="Draft."), ErrorReply(400), Reply("Done."), delegates=[delegate]
    )
    failed = shell("run", lead_agent, "Go.", code=1)
    assert "not of general" in shell.run_rejected("run", "general", "--continue", wait_for_latest_run(tenant).ref)
    result = shell.run_printed_command(f"{failed.stderr_text.splitlines()[-1]} 'Be brief.' --limit usd=5")
    assert f"↺ stage {delegate}.1 · reused" in result.stderr_text
    assert result.stdout_text == "Done.\n"
    assert "Draft." not in result.stderr_text
    assert "Be brief." in str(tenant.script.requests[-1])
    assert wait_for_latest_run(tenant).limits["usd"] == "5"


def test_first_ctrl_c_stops_and_second_kills(tenant, shell, mock_server):
    first_latch = mock_server.create_latch()
    second_latch = mock_server.create_latch()
    terminal = shell.start_terminal(
        "run", tenant.create_agent(call_tool("read_remote", url=first_latch.url), Reply("So far.")), "Go."
    )
    terminal.wait_for_text("calling read_remote").send_keys("\x03")
    terminal.wait_for_text("Stopping gracefully", "· stopping ·")
    first_latch.release()
    assert terminal.wait_for_exit() == 3
    assert terminal.text.endswith("So far.")
    terminal = shell.start_terminal(
        "run", tenant.create_agent(call_tool("read_remote", url=second_latch.url)), "Go."
    ).wait_for_text("calling read_remote")
    terminal.send_keys("\x03")
    terminal.wait_for_text("Stopping gracefully").send_keys("\x03")
    assert terminal.wait_for_exit() == 130
    assert wait_for_latest_run(tenant).status == "cancelled"


def test_questions_and_approvals_are_resolved_at_prompt(tenant, shell):
    replies = (
        call_tool("ask_person", question="Which year?"),
        call_tool("echo", text="hi"),
        call_tool("echo", text="no"),
        Reply("Fine."),
    )
    terminal = shell.start_terminal(
        "run", tenant.create_agent(*replies, tools=TOOLS_WITH_APPROVAL, interactive=True), "Go."
    )
    terminal.wait_for_text("asks: Which year?", "Your answer:").send_keys("Use\n2026\n")
    terminal.wait_for_text('"text": "hi"', "Approve?").send_keys("maybe\n")
    wait_until(lambda: terminal.text.count("Approve?") == 2)
    terminal.send_keys("y\n")
    wait_until(lambda: terminal.text.count("Approve?") == 3)
    terminal.send_keys("n too risky\n")
    assert terminal.wait_for_exit() == 0
    answered, echoed, denied = tenant.script.get_tool_results()
    assert answered.endswith("Use\n2026")
    assert echoed == "hi"
    assert "too risky" in denied


def test_prompt_closes_when_another_user_decides_first(tenant, shell):
    terminal = shell.start_terminal(
        "run", tenant.create_agent(call_tool("echo", text="hi"), Reply("Fine."), tools=TOOLS_WITH_APPROVAL), "Go."
    )
    terminal.wait_for_text("Approve?").send_keys("half a rea")
    member = tenant.create_user()
    decide_approval(member, wait_for_latest_run(tenant).wait_for_pending("approvals")[0])
    assert terminal.wait_for_exit() == 0
    assert f"Approved by {member.user}" in terminal.text


def test_json_prints_full_record_and_never_prompts(tenant, shell):
    record = shell.run_json("run", tenant.create_agent(loop_on_calculator, limits={"steps": 1}), "Go.", code=1)
    assert record["v"] == 1
    assert record["status"] == "halted"
    assert record["answer"] == "Here is what I found so far."
    assert [step["kind"] for step in record["steps"]] == ["model", "tool", "synthesis"]
    assert [event["seq"] for event in record["events"]] == list(range(1, record["seq"] + 1))
    terminal = shell.start_terminal(
        "run",
        tenant.create_agent(call_tool("echo", text="hi"), Reply("Ok."), tools=TOOLS_WITH_APPROVAL),
        "Go.",
        "--json",
    )
    shell.run_printed_command(re.search("approve: .*", terminal.wait_for_text("deny: runsite deny").text)[0])
    assert terminal.wait_for_exit() == 0
    assert b"Approve?" not in terminal.raw


def test_quiet_prints_only_failures_and_pending_questions(tenant, shell):
    assert shell("run", tenant.create_agent(Reply("Yes.")), "-", "--quiet", stdin="From a pipe.").stderr_text == ""
    assert wait_for_latest_run(tenant).goal == "From a pipe."
    failed = shell("run", tenant.create_agent(ErrorReply(401, "Bad key")), "Go.", "--quiet", code=1)
    assert failed.stderr_text.count("\n") == 1
    assert "failed · The model's server answered 401" in failed.stderr_text
    assert not failed.stdout_text
    asking_agent = tenant.create_agent(call_tool("ask_person", question="Which?"), Reply("Ok."), interactive=True)
    process = shell.start("run", asking_agent, "Go.", "--quiet")
    assert process.stderr.readline() == f"{asking_agent} asks: Which?\n"
    shell.run_printed_command(process.stderr.readline())
    assert process.communicate(timeout=60) == ("Ok.\n", "")


def test_detach_prints_run_ref_and_uploads_attachments(tenant, shell):
    (shell.directory / "säles.csv").write_text("amount\n1\n2\n")
    latch = Latch()
    agent = tenant.create_agent(Reply("Ok.", latch=latch))
    result = shell("run", agent, "Sum.", "--attach", "säles.csv", "--detach")
    assert result.stdout_text == f"{wait_for_latest_run(tenant).ref}\n"
    latch.release()
    run = wait_for_latest_run(tenant).wait_until_ended()
    assert [file["name"] for file in run.get_list("artifacts")] == ["säles.csv"]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["generl", "Go."], "Did you mean `general`?"),
        (["demo"], "Give a goal"),
        (["demo", "Go.", "--attach", "gone.csv"], "gone.csv is not a file"),
        (["./nowhere", "Go."], "has no config.yaml"),
        (["--continue", "demo/20200101-0000-0000"], "`runsite runs` lists"),
    ],
)
def test_usage_error_is_one_line_and_starts_no_run(tenant, shell, arguments, remedy):
    assert remedy in shell.run_rejected("run", *arguments)
    assert not tenant.owner.get_all("runs/")


def test_run_output_cannot_inject_terminal_control_sequences(tenant, shell):
    replies = (
        call_tool("echo", CONTROL_SEQUENCES, text=CONTROL_SEQUENCES),
        call_tool("ask_person", question=CONTROL_SEQUENCES),
        Reply(CONTROL_SEQUENCES),
    )
    terminal = shell.start_terminal(
        "run", tenant.create_agent(*replies, interactive=True), CONTROL_SEQUENCES, NO_COLOR="1"
    )
    terminal.wait_for_text("Your answer:")
    ref = wait_for_latest_run(tenant).ref
    outputs = [
        shell(*arguments).stdout_text
        for arguments in (["runs"], ["runs", ref], ["logs", ref], ["logs", ref, "@e4", "--full"])
    ]
    terminal.send_keys("ok\n")
    assert terminal.wait_for_exit() == 0
    assert "[red]x[/red]" in terminal.text
    assert not re.search(r"\x1b\]|\x07|\x1b\[2J|\x9b|\rover|\x1b\[[\d;]*3\dm", terminal.raw.decode())
    assert all("owned" in text and not re.search("[\x1b\x07\x9b]", text) for text in outputs)
