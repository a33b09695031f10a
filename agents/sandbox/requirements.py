"""Locking and installing an agent's dependencies.

Only wheels from the index are accepted, so none of their code runs outside the sandbox.
"""

import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock
from packaging.requirements import InvalidRequirement, Requirement
from uv import find_uv_bin

from runsite.lib.data_directory import get_cache_directory
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import truncate_line
from runsite.lib.validation import InvalidDocumentError, ValidationProblem

BASE_INTERPRETER = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
UV_TIMEOUT_SECONDS = 240
MAX_REQUIREMENT_COUNT = 500
MAX_REQUIREMENT_LENGTH = 500
UNSUPPORTED_REQUIREMENT_MESSAGE = (
    "Name a package from the index, such as `langgraph>=1`. Options, paths and addresses are not supported."
)


class RequirementLine(NamedTuple):
    file_name: str
    line_number: int
    text: str


def build_lock_header(files: dict[str, str]) -> str:
    """Return the agent's requirements as the comment that begins their lock, or an empty string if it has none."""
    specifiers = set()
    problems = []
    for line in (*_read_requirements_txt(files), *_read_pyproject(files)):
        requirement = _parse_index_requirement(line.text)
        if requirement is None:
            problems.append(ValidationProblem(line.line_number, UNSUPPORTED_REQUIREMENT_MESSAGE, line.file_name))
        elif requirement.name.lower() != "runsite":  # The worker provides the SDK.
            specifiers.add(truncate_line(str(requirement), 1000))
    if problems:
        raise InvalidDocumentError(problems)
    if len(specifiers) > MAX_REQUIREMENT_COUNT:
        raise InvalidRequestError(f"An agent has at most {MAX_REQUIREMENT_COUNT} requirements.")
    if not specifiers:
        return ""
    return "".join(f"# {specifier}\n" for specifier in sorted(specifiers)) + "#\n"


def _parse_index_requirement(text: str) -> Requirement | None:
    """Return None unless `text` names a package from the index."""
    if len(text) >= MAX_REQUIREMENT_LENGTH:
        return None
    try:
        requirement = Requirement(text)
    except InvalidRequirement, RecursionError:
        return None
    is_archive = re.search(r"\.(whl|zip|tar|t?gz)$", requirement.name)
    return None if requirement.url or is_archive else requirement


def _read_requirements_txt(files: dict[str, str]) -> Iterator[RequirementLine]:
    lines = files.get("requirements.txt", "").removeprefix("\ufeff").splitlines()
    for line_number, line in enumerate(lines, 1):
        text = re.sub(r"(^|\s)(#.*|--hash=\S+|\\$)", "", line).strip()
        if text:
            yield RequirementLine("requirements.txt", line_number, text)


def _read_pyproject(files: dict[str, str]) -> list[RequirementLine]:
    source = files.get("pyproject.toml", "").removeprefix("\ufeff")
    lines = []
    try:
        dependencies = tomllib.loads(source).get("project", {}).get("dependencies", [])
        for text in dependencies[: MAX_REQUIREMENT_COUNT + 1]:
            offset = max(source.find(text), 0)
            lines.append(RequirementLine("pyproject.toml", source.count("\n", 0, offset) + 1, text))
    except (ValueError, RecursionError, AttributeError, TypeError) as error:
        raise InvalidRequestError(f"pyproject.toml cannot be read: {error}") from None
    return lines


def compile_lock(header: str) -> str:
    """Return `header`, from `build_lock_header`, followed by the pinned versions and their hashes."""
    requirements_text = re.sub(r"(?m)^# ?", "", header)
    arguments = ["compile", "-", "--generate-hashes", "--no-header", "--no-annotate"]
    return header + _run_uv_pip(arguments, requirements_text, outcome="locked")


def install_packages(lock: str) -> Path:
    """Return the directory of packages that all revisions with this `lock` share. Installing may take minutes."""
    digest = hashlib.sha256(f"{sys.version}{lock}".encode()).hexdigest()[:32]
    directory = get_cache_directory() / "packages" / digest
    directory.parent.mkdir(exist_ok=True)
    completion_marker = directory / ".complete"
    with FileLock(directory.with_suffix(".lock")):
        if not completion_marker.exists():
            shutil.rmtree(directory, ignore_errors=True)
            arguments = ["install", "-r", "-", "--require-hashes", "--no-deps", "--target", str(directory)]
            _run_uv_pip(arguments, lock, outcome="installed")
            directory.mkdir(exist_ok=True)
            completion_marker.touch()
            _compile_in_background(directory)
    return directory


def _compile_in_background(directory: Path) -> None:
    """A sandbox cannot write bytecode. Compiling runs none of the code."""
    command = ["nice", "-n", "19", str(BASE_INTERPRETER), "-I", "-S", "-m", "compileall", "-qq", str(directory)]
    subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _run_uv_pip(arguments: list[str], stdin_text: str, *, outcome: Literal["locked", "installed"]) -> str:
    """Return the command's output. `outcome` is for the error message."""
    options = ["--quiet", "--python", str(BASE_INTERPRETER), "--only-binary", ":all:"]
    try:
        with tempfile.TemporaryDirectory() as empty_directory:
            result = subprocess.run(
                [find_uv_bin(), "pip", *arguments, *options],
                input=stdin_text,
                capture_output=True,
                text=True,
                cwd=empty_directory,
                timeout=UV_TIMEOUT_SECONDS,
            )
    except subprocess.TimeoutExpired:
        raise InvalidRequestError(f"The requirements could not be {outcome} within {UV_TIMEOUT_SECONDS} s.") from None
    if result.returncode:
        redacted_error = re.sub(r"//[^/ ]*@", "//", result.stderr)  # An index URL can contain credentials.
        raise InvalidRequestError(f"The requirements could not be {outcome}. {truncate_line(redacted_error, 800)}")
    return result.stdout
