"""Building the command that starts a revision's code: in the sandbox, or without it if the revision is trusted."""

import compileall
import os
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Self, TypedDict

import runsite.sdk
from agents.llm.catalog import ENVIRONMENT_PROVIDERS
from agents.models import Revision
from agents.sandbox import bubblewrap, requirements
from runsite.lib.errors import InvalidRequestError
from runsite.lib.file_content import decode_file_content

SDK_DIRECTORY = Path(runsite.sdk.__file__).parent
# Trusted code inherits the worker's environment without these variables.
SERVER_VARIABLE_PATTERN = re.compile(
    r"RUNSITE_.*|DATABASE_URL|REDIS_URL|PG[A-Z]+|DJANGO_.*|CELERY_.*|_MP_.*|PYTHONSAFEPATH"
)
PROVIDER_VARIABLES = {
    name for key_names, url_name, _ in ENVIRONMENT_PROVIDERS.values() for name in (*key_names, url_name)
}


@dataclass(frozen=True)
class HostSpec:
    """What a host is started with. Runs with equal specs can reuse a warm host."""

    revision: Revision
    owner_id: int
    trusted: bool
    hosts: tuple[str, ...]  # The `host:port` pairs that the sandbox may connect to.
    secrets: tuple[tuple[str, str], ...] = field(repr=False)
    sandbox_optional: bool = False  # It runs in the sandbox where one works, and unsandboxed elsewhere.

    @classmethod
    def from_revision(cls, revision: Revision, owner_id: int) -> Self:
        secrets = tuple((secret.name, secret.api_key) for secret in revision.agent.secrets.order_by("name"))
        return cls(revision, owner_id, revision.trusted, tuple(revision.agent.hosts), secrets)

    def find_bubblewrap(self) -> str | None:
        """Return the path of `bwrap`, or None if the code runs without a sandbox."""
        if self.trusted:
            return None
        try:
            return bubblewrap.find_bubblewrap()
        except InvalidRequestError as error:
            if self.sandbox_optional:
                return None
            number = self.revision.number
            raise InvalidRequestError(
                f"Pushed code runs in a sandbox, and none works on this server. {error} A server admin can install "
                f"bubblewrap and allow user namespaces, or trust revision {number} on this run's page or with "
                f"`runsite trust {self.revision.agent} --revision {number}`."
            ) from None


class LoadArguments(TypedDict):
    """The arguments of the host's `load` call. Paths are as the host's process sees them."""

    names: dict[str, str]  # Entry points by config key.
    secrets: dict[str, str]
    limits: dict[str, int]  # Resource limits by their names in `resource`.
    proxy: str | None  # The Unix socket of the HTTP proxy.
    folder: str  # The directory of the agent's files.
    packages: str | None


@dataclass(frozen=True)
class LaunchPlan:
    command: list[str]
    environment: dict[str, str]
    load_arguments: LoadArguments
    is_sandboxed: bool
    host_directory: Path  # The host's directory, as its process sees it.


def prepare_launch(spec: HostSpec, directory: Path) -> LaunchPlan:
    """Write the revision's files to the host's `directory` and install its requirements, which may take minutes."""
    revision = spec.revision
    bubblewrap_path = spec.find_bubblewrap()
    packages = requirements.install_packages(revision.lock) if revision.lock else None
    (directory / "files").mkdir()
    if revision.local:
        interpreter = [revision.local["python"]]
        code_directory = revision.local["folder"]
    else:
        # -I would ignore the sandbox's PYTHONHASHSEED, and the sandbox inherits no environment anyway.
        interpreter = [str(requirements.BASE_INTERPRETER), "-sPS" if bubblewrap_path else "-IS"]
        code_directory = str(directory / "agent")
        _write_files(revision.files, directory / "agent")
    load_arguments = LoadArguments(
        names=revision.config.code,
        secrets=dict(spec.secrets),
        limits={},
        proxy=None,
        folder=code_directory,
        packages=str(packages) if packages else None,
    )
    if bubblewrap_path is None:
        command = [*interpreter, "-u", str(SDK_DIRECTORY / "boot.py")]
        return LaunchPlan(command, _filter_environment(), load_arguments, is_sandboxed=False, host_directory=directory)

    _compile_sdk()
    mounts = {"/sdk": SDK_DIRECTORY, "/host": directory}
    load_arguments["folder"] = "/host/agent"
    load_arguments["limits"] = bubblewrap.get_resource_limits()
    if packages:
        mounts["/packages"] = packages
        load_arguments["packages"] = "/packages"
    if spec.hosts:
        load_arguments["proxy"] = "/host/proxy"
    command = ["nice", *bubblewrap.build_command(bubblewrap_path, mounts), *interpreter, "-u", "/sdk/boot.py"]
    return LaunchPlan(command, bubblewrap.ENVIRONMENT, load_arguments, is_sandboxed=True, host_directory=Path("/host"))


def _write_files(files: dict[str, str], directory: Path) -> None:
    for name, text in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(decode_file_content(text))


def _filter_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not SERVER_VARIABLE_PATTERN.fullmatch(name) and name not in PROVIDER_VARIABLES
    }


@cache
def _compile_sdk() -> None:
    """A sandbox cannot write bytecode, and compiling the SDK takes a quarter of a host's start-up time."""
    compileall.compile_dir(SDK_DIRECTORY, quiet=2)
