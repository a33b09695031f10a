"""Helpers for CLI tests."""

from tests.support.clients import RunClient
from tests.support.waiting import wait_until


def wait_for_latest_run(tenant):
    """Return the owner's most recent run, once there is one."""
    return RunClient(tenant.owner, wait_until(lambda: tenant.owner.request_json("runs/")["results"])[0])
