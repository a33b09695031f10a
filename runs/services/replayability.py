"""Whether the record has all of an agent's effects, so that running its code again cannot repeat one."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from agents.llm.messages import ModelReply
from agents.tools.registry import TOOLS
from agents.tools.selection import apply_tool_config
from runs.models import Stage, Step

NEVER_STARTED = (Step.Status.WAITING, Step.Status.DENIED, Step.Status.SKIPPED)


def list_external_calls(steps: Iterable[Any]) -> list[str]:
    """The names of the tool calls that the endpoint returned to code, and that the code did not pass to the journal.

    `steps` has one agent's `Step` or `StepRow` objects.
    """
    calls = Counter[tuple[int, str]]()
    for step in steps:
        if step.kind == Step.Kind.TOOL:
            calls[step.planned_by, step.name] -= 1
        elif step.status == Step.Status.COMPLETED and (step.input.get("endpoint") or step.input.get("alone")):
            calls.update((step.number, call.name) for call in ModelReply.from_json(step.output, step.number).calls)
    return [name for _, name in calls.elements()]


def _load_steps(agent: Stage) -> list[Step]:
    """Return the steps of `agent` and of the scopes that its code opened."""
    stages = Stage.objects.filter_with_scopes(agent)
    return list(Step.objects.filter(run=agent.run_id, stage__in=stages).order_by("number"))


def can_replay(agent: Stage) -> bool:
    """`agent` is the root stage, a delegation or a node."""
    if "began" in agent.input:
        return False
    return agent.revision.config.is_loop or not list_external_calls(_load_steps(agent))


def list_calls_at_risk(agents: Iterable[Stage]) -> list[str]:
    """The non-repeatable tools that those of `agents` which start again from the beginning have already called."""
    names: list[str] = []
    for agent in agents:
        if not can_replay(agent):
            steps = _load_steps(agent)
            started = (s.name for s in steps if s.kind == Step.Kind.TOOL and s.status not in NEVER_STARTED)
            config = agent.revision.config
            names += (
                name for name in started if name not in TOOLS or not apply_tool_config(TOOLS[name], config).repeatable
            )
            names += list_external_calls(steps)
    return list(dict.fromkeys(names))
