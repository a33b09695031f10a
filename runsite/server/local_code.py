"""Publishing an agent that runs in place from a local directory, for `runsite up --agent` and related options."""

import hashlib
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

lazy import uvloop
lazy import yaml

from runsite.lib.errors import InvalidRequestError
lazy from agents.config.kinds import AgentKind
lazy from agents.llm import catalog
lazy from agents.models import Agent, Revision
lazy from agents.sandbox import hosted_functions
lazy from agents.sandbox.host import Host, UserCodeError
lazy from agents.sandbox.launch import HostSpec
lazy from agents.services import revisions
lazy from runsite.accounts.models import Project

MAX_HASHED_FILES = 5000


@dataclass(frozen=True)
class LocalAgentOptions:
    """The options of `runsite up` that define an agent. `directory` is `--folder`."""

    agent: str | None
    tools: str | None
    model: str | None
    system: str | None
    max_steps: int | None
    name: str | None
    python: Path | None
    directory: Path

    @property
    def defines_agent(self) -> bool:
        return any((self.agent, self.tools, self.model, self.system, self.max_steps))

    def find_interpreter(self) -> str:
        """Return the interpreter's path, unresolved: the location of the symlink selects the virtual environment."""
        if self.python:
            path = self.python / "bin/python" if self.python.is_dir() else self.python
            executable = shutil.which(path.expanduser())
            if not executable:
                raise InvalidRequestError(
                    f"--python {self.python} is not a Python interpreter or a virtual environment."
                )
            return str(Path(executable).absolute())
        active_environments = [
            Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)
        ]
        for environment in (self.directory / ".venv", *active_environments):
            if (environment / "bin/python").exists():
                return str((environment / "bin/python").absolute())
        return sys.executable


def publish_local_agent(options: LocalAgentOptions) -> Revision:
    """Publish a revision. Its code is loaded once first, so that an error appears at startup and not in a chat."""
    files = {"config.yaml": _build_config(options), "sources.sha256": _hash_sources(options.directory)}
    project = Project.objects.earliest("pk")
    local = {"folder": str(options.directory), "python": options.find_interpreter()}
    config = revisions.validate_agent_files(project, None, files, local=True)
    if config.code:
        agent = Agent.objects.filter(project=project, name=config.name).first()
        secrets = tuple((secret.name, secret.api_key) for secret in agent.secrets.all()) if agent else ()
        uvloop.run(_load_code(Revision(pk=0, files=files, local=local), secrets))
    return revisions.publish_local_revision(project, files, local)


def _build_config(options: LocalAgentOptions) -> str:
    model_function = None
    if options.model and ":" in options.model and options.model not in catalog.list_model_names():
        model_function = options.model
    module = (options.agent or options.tools or model_function or "assistant").partition(":")[0]
    config = {
        "name": options.name or re.sub(r"[^A-Za-z0-9_-]", "-", module).strip("_-"),
        "kind": (AgentKind.PYTHON if options.agent else AgentKind.LOOP).value,
        "entry": options.agent,
        "toolbox": options.tools,
        "model_function" if model_function else "model": options.model,
        "instructions": options.system,
        "limits": {"steps": options.max_steps} if options.max_steps else None,
    }
    return yaml.safe_dump({key: value for key, value in config.items() if value}, sort_keys=False, allow_unicode=True)


def _hash_sources(directory: Path) -> str:
    """List the Python files in `sha256sum` format, skipping hidden directories and virtual environments' packages."""
    lines: list[str] = []
    for parent, subdirectories, file_names in os.walk(directory):
        if "pyvenv.cfg" in file_names:
            subdirectories.clear()
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        for name in sorted(file_names):
            if not (name.endswith(".py") and name.isprintable()):
                continue
            if len(lines) == MAX_HASHED_FILES:
                raise InvalidRequestError(
                    f"{directory} has over {MAX_HASHED_FILES:,} Python files. Start from the agent's own directory."
                )
            path = Path(parent, name)
            if path.is_file():
                lines.append(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(directory)}\n")
    return "".join(lines)


async def _load_code(revision: Revision, secrets: tuple[tuple[str, str], ...]) -> None:
    host = Host(HostSpec(revision, 0, True, (), secrets))
    try:
        await host.start()
        hosted_functions.create_hosted_tools(host)
    except UserCodeError as error:
        raise InvalidRequestError(f"{error}\n{error.trace}".strip()) from None
    finally:
        host.terminate()
