"""Matching the calls that user code makes to their recorded steps.

Calls from the code's main flow are ordered, and are matched by position. Calls from other tasks, threads and the HTTP
endpoint can arrive in any order, so they are matched by content.
"""

import asyncio
import codecs
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from agents.sandbox.host import UserCodeError
from agents.tools.capabilities import get_capabilities
from runs.models import Interrupt, Step
from runs.models.runs import FIRST_UNORDERED_POSITION
from runs.worker.journal.rows import StepRow

MATCH_TIMEOUT_SECONDS = 20
POLLS_PER_SECOND = 20


class CallMatcher:
    """Matches each of `steps` at most once, and assigns positions to new calls.

    `interrupts` are by step number. `attempt` and `last_step` are the run's. The `stage_id` of a call is None if the
    call is unordered.
    """

    def __init__(self, steps: list[StepRow], interrupts: Mapping[int, Interrupt], attempt: int, last_step: int) -> None:
        self._unmatched: dict[tuple[int, int | None], StepRow] = {
            (step.stage_id, step.position): step for step in steps if step.position
        }
        self._last_step = steps[-1] if steps else None
        self._attempt = attempt
        self._last_positions: Counter[int] = Counter()  # By stage id.
        self._last_unordered_position = max(
            [FIRST_UNORDERED_POSITION + last_step, *(step.position or 0 for step in steps)]
        )
        self._steps_by_content: dict[str, list[StepRow]] = defaultdict(list)
        for step in self._unmatched.values():
            self._steps_by_content[_build_step_key(step, interrupts)].append(step)
        requests = [step for step in self._unmatched.values() if step.kind == Step.Kind.MODEL and _is_unordered(step)]
        # Requests to the endpoint have an order if none of them ever overlapped another.
        self._sequential_requests = requests if all(step.model_input.get("alone") for step in requests) else []

    def is_end_of_earlier_attempt(self, step: StepRow) -> bool:
        return step is self._last_step and step.attempt < self._attempt

    def match_model_call(self, stage_id: int | None, digest: str, is_sequential: bool) -> tuple[int, StepRow | None]:
        """Return the call's position and its recorded step, if any.

        If no step has `digest`, for example because the prompt contains the time, an ordered call is matched by
        position, and a call that `is_sequential` by its order among such calls.
        """
        position, at_position = self._assign_position(stage_id)
        if at_position and at_position.kind != Step.Kind.MODEL:
            raise _build_divergence_error(at_position, "asked a model")
        if at_position and at_position.model_input.get("digest") == digest:
            step: StepRow | None = at_position
        else:
            step = self._find_by_content(digest)
        if step is None and stage_id:
            step = at_position
        elif step is None and is_sequential:
            step = next(filter(self._is_unmatched, self._sequential_requests), None)
        return position, self._take_step(step)

    def match_tool_call(self, stage_id: int | None, name: str, arguments: Any) -> tuple[int, StepRow | None]:
        """Return the call's position and its recorded step, if any."""
        position, at_position = self._assign_position(stage_id)
        candidates = self._steps_by_content.get(_build_call_key(name, arguments), [])
        if at_position and not any(candidate is at_position for candidate in candidates):
            action = "did so with other arguments" if at_position.name == name else f"called {name}"
            raise _build_divergence_error(at_position, action)
        if stage_id:
            step = self._take_step(at_position)
        else:
            unordered = (step for step in candidates if _is_unordered(step) and self._is_unmatched(step))
            step = self._take_step(next(unordered, None))
        if step and step.position:
            position = step.position
        return position, step

    async def wait_until_all_matched(self, tool_name: str) -> None:
        """Wait until other tasks have matched every unordered recorded call of `tool_name`, or raise UserCodeError.

        Until then, a non-repeatable call without a match may be a recorded call whose arguments have changed.
        """
        step = None
        for _ in range(MATCH_TIMEOUT_SECONDS * POLLS_PER_SECOND):
            step = self._find_unordered_call(tool_name)
            if step is None:
                return
            await asyncio.sleep(1 / POLLS_PER_SECOND)
        assert step
        raise _build_divergence_error(step, "did so with other arguments")

    def _find_unordered_call(self, tool_name: str) -> StepRow | None:
        for step in self._unmatched.values():
            if step.kind == Step.Kind.TOOL and step.name == tool_name and _is_unordered(step):
                return step
        return None

    def _assign_position(self, stage_id: int | None) -> tuple[int, StepRow | None]:
        """Return the next position, and the unmatched step that is recorded at it."""
        if stage_id is None:
            self._last_unordered_position += 1
            return self._last_unordered_position, None
        self._last_positions[stage_id] += 1
        position = self._last_positions[stage_id]
        return position, self._unmatched.get((stage_id, position))

    def _find_by_content(self, key: str) -> StepRow | None:
        candidates = self._steps_by_content.get(key, [])
        while candidates and not self._is_unmatched(candidates[0]):
            candidates.pop(0)
        return candidates[0] if candidates else None

    def _is_unmatched(self, step: StepRow) -> bool:
        return self._unmatched.get((step.stage_id, step.position)) is step

    def _take_step(self, step: StepRow | None) -> StepRow | None:
        return self._unmatched.pop((step.stage_id, step.position)) if step else None


def _is_unordered(step: StepRow) -> bool:
    return (step.position or 0) > FIRST_UNORDERED_POSITION


def _build_step_key(step: StepRow, interrupts: Mapping[int, Interrupt]) -> str:
    if step.kind == Step.Kind.MODEL:
        return step.model_input.get("digest", "")
    # A step's input has the arguments that it ran with. The code sends those from before a reviewer's edit.
    interrupt = interrupts.get(step.number)
    if interrupt and interrupt.kind == Interrupt.Kind.APPROVAL:
        return _build_call_key(step.name, interrupt.arguments)
    return _build_call_key(step.name, step.tool_output.get("asked_with", step.input))


def _build_call_key(name: str, arguments: Any) -> str:
    if isinstance(arguments, dict):
        arguments = _decode_bytes_reprs(name, arguments)
    return orjson.dumps([name, arguments], option=orjson.OPT_SORT_KEYS).decode()


def _decode_bytes_reprs(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Format version 1 recorded a `bytes` argument as its repr. Code now sends its text, or uploads it as a file."""
    decoded = dict(arguments)
    for key, value in arguments.items():
        if isinstance(value, str) and value.startswith(("b'", 'b"')):
            with suppress(ValueError):
                decoded[key] = codecs.escape_decode(value[2:-1].encode())[0].decode(errors="backslashreplace")
            if key == "content" and get_capabilities(name).accepts_upload:
                del decoded[key]
    return decoded


def _build_divergence_error(step: StepRow, replay_action: str) -> UserCodeError:
    recorded_action = f"called {step.name}" if step.kind == Step.Kind.TOOL else "asked a model"
    return UserCodeError(
        f"The agent's code does not match its record: at step {step.number} it {recorded_action}, "
        f"and on replay it {replay_action}. "
        "Code between calls must do the same each time. If it cannot, set `replay: false`."
    )
