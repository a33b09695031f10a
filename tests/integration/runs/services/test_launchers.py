"""Launcher failures."""

from agents.models import Launcher
from tests.support.mocks.http_server import Reply
from tests.support.scenarios.launchers import create_launcher


def test_failed_launcher_fails_run_with_output_and_continue_resubmits(tenant):
    run = tenant.run_agent(Reply("Hi."), launch={"launcher": create_launcher("raise SystemExit('No such partition.')")})
    assert run.status == "failed"
    assert run.reason.endswith("failed, with code 1. No such partition.")
    Launcher.objects.filter(name=run.queue).update(command="/no/such/program")
    run.post_action("continue")
    assert run.wait_until_ended().reason.endswith("code 127. No such file or directory")
