"""Short runs of `python -m tests.chaos`."""

import subprocess
import sys

from tests.support.server import ROOT


def run_chaos(*options):
    return subprocess.run([sys.executable, "-m", "tests.chaos", *options], cwd=ROOT, capture_output=True, text=True)


def test_invariants_hold_under_every_fault_type():
    result = run_chaos("--runs", "70", "--faults", "7")
    assert result.returncode == 0, result.stdout + result.stderr
    assert '"violations": 0' in result.stdout, result.stdout + result.stderr


def test_audit_fails_without_lease_check():
    result = run_chaos(
        "--runs", "90", "--faults", "3", "--only", "freeze a worker", "--without-lease-check", "--fail-fast"
    )
    assert result.returncode == 1, result.stdout
    assert '"violations"' in result.stdout, result.stdout
    assert '"violations": 0' not in result.stdout, result.stdout
