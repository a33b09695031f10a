"""An agent's directory on disk: selecting the files to upload, and writing a revision's files back."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

lazy from pathspec import GitIgnoreSpec

from runsite.cli.api_client import ApiClient
from runsite.lib.errors import InvalidRequestError
from runsite.lib.file_content import decode_file_content, encode_file_content

IGNORE_FILES = (".gitignore", ".runsiteignore")
# A negated pattern in an ignore file cannot include these.
ALWAYS_EXCLUDED = re.compile(
    r"\.env([.-].*)?|.*\.env|\.envrc|\.git|\.hg|\.venv|node_modules|__pycache__|\.\w+_cache|\.DS_Store|Thumbs\.db", re.I
)
SERVER_PARSED_FILES = ("config.yaml", "requirements.txt", "pyproject.toml")
MAX_FILES = 200
MAX_TOTAL_BYTES = 2_000_000
IGNORE_HINT = "To leave it out, list it in .runsiteignore."

# The patterns of each ignore file with the directory that they are relative to, outermost first.
type IgnoreRules = list[tuple[Path, GitIgnoreSpec]]


def is_agent_directory(target: str) -> bool:
    return len(target) < 255 and (Path(target) / "config.yaml").is_file()


def resolve_target(client: ApiClient, target: str, project: str | None) -> tuple[str, int | None]:
    """Return the agent name that `target` refers to. If it is a directory, upload a draft and return its number too."""
    if not (is_agent_directory(target) or "/" in target or target.startswith(".")):
        return target, None
    draft = upload_agent(client, Path(target), project, draft=True)
    return draft["name"], draft["revision"]


def upload_agent(client: ApiClient, directory: Path, project: str | None, *, draft: bool) -> dict[str, Any]:
    """Create a revision and return it. If config.yaml has no name, the agent is named after `directory`."""
    directory = directory.resolve()
    files = read_agent_files(directory)
    config_has_name = re.search(r"^\W?name\W? *:", files["config.yaml"], re.MULTILINE)
    is_valid_name = re.fullmatch(r"[A-Za-z0-9][\w-]*", directory.name, re.ASCII)
    name = directory.name if is_valid_name and not config_has_name else None
    return client.post("agents/", name=name, files=files, project=project, draft=draft)


def read_agent_files(directory: Path) -> dict[str, str]:
    """Return the encoded content of each file that is not ignored, by relative path."""
    if not (directory / "config.yaml").is_file():
        raise InvalidRequestError(f"{directory} has no config.yaml, so it is not an agent's directory.")
    files: dict[str, str] = {}
    total_bytes = 0
    try:
        for path in _walk_files(directory, _read_inherited_rules(directory)):
            name = path.relative_to(directory).as_posix()
            total_bytes += path.lstat().st_size
            if path.is_symlink():
                raise InvalidRequestError(
                    f"{name} is a link, which could lead to anything. Copy its target in. {IGNORE_HINT}"
                )
            if len(files) == MAX_FILES or total_bytes > MAX_TOTAL_BYTES:
                raise InvalidRequestError(
                    f"{name} takes the directory past {MAX_FILES} files or {MAX_TOTAL_BYTES // 10**6} MB. {IGNORE_HINT}"
                )
            if name in SERVER_PARSED_FILES:
                files[name] = read_unicode_file(path)
            else:
                files[name] = encode_file_content(path.read_bytes())
    except OSError as error:
        raise InvalidRequestError(f"Cannot read {error.filename}: {error.strerror}. {IGNORE_HINT}") from None
    if "config.yaml" not in files:
        raise InvalidRequestError(f"{directory / 'config.yaml'} is ignored. Add `!config.yaml` to .runsiteignore.")
    return files


def list_file_names(directory: Path) -> set[str]:
    return {path.relative_to(directory).as_posix() for path in _walk_files(directory, _read_inherited_rules(directory))}


def read_unicode_file(path: Path, remedy: str = "") -> str:
    """Decode UTF-8, UTF-16 or UTF-32 text. `remedy` is appended to the error message for any other content."""
    content = path.read_bytes()
    with suppress(UnicodeError):
        text = content.decode(json.detect_encoding(content))
        if "\0" not in text:
            return text
    raise InvalidRequestError(f"{path.name} is not Unicode text. Save it as UTF-8. {remedy}")


def _read_ignore_rules(directory: Path) -> IgnoreRules:
    paths = [directory / name for name in IGNORE_FILES if (directory / name).is_file()]
    return [(directory, GitIgnoreSpec.from_lines(read_unicode_file(path, IGNORE_HINT).splitlines())) for path in paths]


def _read_inherited_rules(directory: Path) -> IgnoreRules:
    """Return the rules of the enclosing git repository, unless they ignore `directory` itself."""
    repository_root = next((path for path in (directory, *directory.parents) if (path / ".git").exists()), directory)
    rules: IgnoreRules = []
    for parent in reversed(directory.parents):
        if parent.is_relative_to(repository_root):
            rules += _read_ignore_rules(parent)
    return [] if _is_ignored(directory, rules) else rules


def _is_ignored(path: Path, rules: IgnoreRules) -> bool:
    """As in git, the nearest ignore file with a matching pattern decides."""
    suffix = "/" if path.is_dir() else ""
    for base_directory, spec in reversed(rules):
        is_ignored = spec.check_file(f"{path.relative_to(base_directory)}{suffix}").include
        if is_ignored is not None:
            return is_ignored
    return False


def _walk_files(directory: Path, inherited_rules: IgnoreRules) -> Iterator[Path]:
    rules = inherited_rules + _read_ignore_rules(directory)
    for path in sorted(directory.iterdir()):
        if ALWAYS_EXCLUDED.fullmatch(path.name) or _is_ignored(path, rules):
            continue
        if path.is_dir() and (path / "pyvenv.cfg").exists():
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk_files(path, rules)
        elif path.is_file() or path.is_symlink():
            yield path


def write_agent_files(directory: Path, files: dict[str, str], *, force: bool) -> None:
    """Validate every path before writing any. With `force`, overwrite files whose content differs."""
    contents = {directory / name: decode_file_content(text) for name, text in files.items()}
    try:
        for path, content in contents.items():
            parts = path.relative_to(directory).parts if path.is_relative_to(directory) else ()
            if not path.resolve().is_relative_to(directory.resolve()) or ".git" in map(str.lower, parts):
                raise InvalidRequestError(f"{path} is outside the agent's own files, so nothing was written.")
            if path.exists() and not force and path.read_bytes() != content:
                raise InvalidRequestError(
                    f"{path} differs from the server's. Pull into another directory, or replace it with --force."
                )
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise InvalidRequestError(f"Cannot write {error.filename}: {error.strerror}.") from None
