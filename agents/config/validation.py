"""Validating a config against the server and the agent's files before it is published."""

from agents.config.kinds import AgentKind
from agents.config.schema import ENTRY_POINT_KEYS, AgentConfig
from agents.config.validation_context import (
    ConfigPath,
    Problems,
    RawConfig,
    ValidationContext,
    get_typed,
    prefix_paths,
)
from agents.config.workflow_checks import check_workflow
from runsite.lib.validation import InvalidDocumentError, YamlDocument, suggest_alternative

STUDY_KEYS = ("roles", "critic", "validator", "evaluator", "evaluation_timeout", "objective", "funnel", "stall_after")
RESERVED_ROLE_NAMES = ("strategizer", "critic", "validator", "monitor")
# With one of these, the agent's code can define tools whose names are unknown until it is loaded.
TOOL_DEFINING_KEYS = ("entry", "toolbox", "nodes", "evaluator")


def validate_config(text: str, name: str | None, context: ValidationContext) -> AgentConfig:
    """Parse `text`, or raise InvalidDocumentError with all of its problems.

    `name` is the agent's name, or None if the config must supply it.
    """
    document = YamlDocument(text)
    config, problems = document.try_parse(AgentConfig)
    if isinstance(document.data, dict):
        for path, message in _check_config(document.data, name, context):
            problems.append(document.create_problem(path, message))
    if problems or config is None:
        raise InvalidDocumentError(problems)
    return config


def _check_config(data: RawConfig, name: str | None, context: ValidationContext) -> Problems:
    yield from _check_names(data, name, context)
    yield from _check_entry_points(data, context)
    yield from _check_tools(data, data, context)
    for path, member in _get_study_members(data).items():
        yield from prefix_paths(path, _check_tools(member, data, context))
    yield from _check_study(data, context)
    yield from check_workflow(data, context)


def _check_names(data: RawConfig, name: str | None, context: ValidationContext) -> Problems:
    if name and data.get("name") is not None and str(data["name"]) != name:
        yield ("name",), f"This agent is `{name}`. To use another name, make a new agent."
    if not name and not data.get("name"):
        yield (), "Give the agent a name, such as `name: analyst`."
    yield from context.check_model(("model",), data.get("model"))
    launcher = get_typed(data, "launch", dict).get("launcher")
    if isinstance(launcher, str) and launcher not in context.launchers:
        remedy = suggest_alternative(launcher, context.launchers) or "A server admin can add one in the admin console."
        yield ("launch", "launcher"), f"This server has no launcher `{launcher}`. {remedy}"
    for index, delegate in enumerate(get_typed(data, "delegates", list)):
        if isinstance(delegate, str) and delegate not in (*context.agents, name, data.get("name")):
            suggestion = suggest_alternative(delegate, context.agents)
            yield ("delegates", index), f"This project has no agent `{delegate}`. {suggestion}"


def _check_entry_points(data: RawConfig, context: ValidationContext) -> Problems:
    if (data.get("kind") == AgentKind.PYTHON) != bool(data.get("entry")):
        key = "entry" if "entry" in data else "kind"
        yield (key,), "`kind: python` and an `entry`, such as app:chat, go together."
    if data.get("model") and data.get("model_function"):
        yield ("model_function",), "Give `model` or `model_function`, and not both."
    for key in ENTRY_POINT_KEYS:
        yield from context.check_entry_point((key,), data.get(key))


def _check_tools(section: RawConfig, data: RawConfig, context: ValidationContext) -> Problems:
    """Check the `tools` of `section`, which is the config `data` itself or one of its study members."""
    groups = {tool.group for tool in context.tools.values() if tool.group}
    seen_names = set()
    for index, entry in enumerate(get_typed(section, "tools", list)):
        options = entry if isinstance(entry, dict) else {"name": entry}
        name = options.get("name")
        if not isinstance(name, str):
            continue
        if name in seen_names:
            yield ("tools", index), f"`{name}` is listed twice."
        seen_names.add(name)
        tool = context.tools.get(name)
        if tool is None:
            may_configure_own_tool = len(options) > 1 and any(data.get(key) for key in TOOL_DEFINING_KEYS)
            if name not in groups and not may_configure_own_tool:
                suggestion = suggest_alternative(name, [*context.tools, *groups])
                yield ("tools", index), f"There is no tool `{name}`. {suggestion}"
            continue
        if tool.waits:
            yield ("tools", index), f"`{name}` is not listed. It comes with `interactive` or `delegates`."
        for flag, is_set in (("repeatable", tool.repeatable), ("read_only", tool.read_only)):
            if options.get(flag) is True and not is_set:
                yield ("tools", index, flag), f"`{name}` is not {flag}, and config can only turn that off."


def _get_study_members(data: RawConfig) -> dict[ConfigPath, RawConfig]:
    """Return the section of each role and reviewer, by its path."""
    members: dict[ConfigPath, object] = {
        ("roles", str(name)): role for name, role in get_typed(data, "roles", dict).items()
    }
    members |= {(key,): data.get(key) for key in ("critic", "validator")}
    return {path: member for path, member in members.items() if isinstance(member, dict)}


def _check_study(data: RawConfig, context: ValidationContext) -> Problems:
    if data.get("kind") != AgentKind.STUDY:
        for key in STUDY_KEYS:
            if key in data:
                yield (key,), f"`{key}` goes with `kind: study`."
        return
    if data.get("delegates"):
        yield ("delegates",), "A study delegates to its `roles`."
    for key in ("objective", "funnel"):
        if data.get(key) and not data.get("evaluator"):
            yield (key,), f"`{key}` needs an `evaluator`, such as evaluator:evaluate."
    for name in get_typed(data, "roles", dict):
        if name in RESERVED_ROLE_NAMES:
            yield ("roles", name), f"Every study has a {name}. Give the role another name."
    for path, member in _get_study_members(data).items():
        yield from context.check_model((*path, "model"), member.get("model"))
