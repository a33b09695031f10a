"""Replay matches each call of agent code to its recorded step."""

import pytest

from runs.worker.executors.python.replay import CallMatcher
from runs.worker.journal.rows import StepRow


@pytest.mark.parametrize(
    ("tool", "recorded_arguments", "arguments"),
    [
        ("artifact_write", {"name": "a", "content": repr(b"\xff")}, {"name": "a"}),
        ("send", {"body": repr("é'\n".encode())}, {"body": "é'\n"}),
    ],
)
def test_bytes_recorded_as_repr_in_format_version_1_still_match(tool, recorded_arguments, arguments):
    step = StepRow(1, "tool", tool, recorded_arguments, position=1, index=0, number=1)
    assert CallMatcher([step], {}, attempt=1, last_step=1).match_tool_call(1, tool, arguments) == (1, step)
