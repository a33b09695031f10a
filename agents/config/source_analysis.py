"""Static analysis of an agent's files: whether an entry point can be loaded, and which code and data it depends on.

The code is parsed and never run. The analysis is conservative: whatever a function might depend on is included.
"""

import ast
import re
import symtable
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from runsite.lib import process_pool
from runsite.lib.file_content import BINARY_URL_PREFIX

type Files = Mapping[str, str]
type PathParts = tuple[str, ...]

# Code that uses one of these identifiers can reach modules or files without naming them.
DYNAMIC_ACCESS_NAMES = set("globals vars eval exec modules import_module __import__ runpy pkgutil".split())
FILE_LISTING_NAMES = {"listdir", "scandir", "walk", "iterdir", "glob", "iglob", "rglob"}
LITERAL_NODE_TYPES = (
    ast.Constant,
    ast.List,
    ast.Tuple,
    ast.Set,
    ast.Dict,
    ast.UnaryOp,
    ast.BinOp,
    ast.operator,
    ast.unaryop,
    ast.Load,
)
MAX_PATH_FRAGMENT_LENGTH = 500
BYTE_ORDER_MARK = "\ufeff"


class Import(NamedTuple):
    level: int  # The number of leading dots.
    name: str


@dataclass(frozen=True)
class Statement:
    """A top-level statement of a module, with its comments."""

    text: str
    defined_names: frozenset[str] = frozenset()  # Empty if it may have side effects, so that it is always included.
    identifiers: frozenset[str] = frozenset()
    strings: frozenset[str] = frozenset()
    imports: frozenset[Import] = frozenset()


@lru_cache(maxsize=256)
def _parse_statements(source: str) -> list[Statement]:
    """A comment belongs to the statement below it, or at the end of the file to the one above."""
    source = source.removeprefix(BYTE_ORDER_MARK)
    nodes = ast.parse(source).body
    lines = re.split(r"\r\n?|\n", source)
    ends = [node.end_lineno or 0 for node in nodes[:-1]] + [len(lines)]
    return [
        _analyze_statement(node, "\n".join(lines[min(start, node.lineno - 1) : end]).strip())
        for node, start, end in zip(nodes, [0, *ends], ends, strict=False)
    ]


def _analyze_statement(statement: ast.stmt, text: str) -> Statement:
    identifiers: set[str] = set()
    strings: set[str] = set()
    imports: set[Import] = set()
    docstring_ids = {id(node.value) for node in ast.walk(statement) if isinstance(node, ast.Expr)}
    for node in ast.walk(statement):
        match node:
            case ast.Name(id=identifier) | ast.Attribute(attr=identifier):
                identifiers.add(identifier)
            case ast.Constant(value=str(string)) if id(node) not in docstring_ids:
                strings.add(string)
            case ast.Import():
                imports |= {Import(0, alias.name) for alias in node.names}
            case ast.ImportFrom():
                imports |= {Import(node.level, f"{node.module or ''}.{alias.name}".strip(".")) for alias in node.names}
                identifiers |= {alias.name for alias in node.names}
    defined_names = frozenset(_list_pure_bindings(statement))
    return Statement(text, defined_names, frozenset(identifiers), frozenset(strings), frozenset(imports))


def _list_pure_bindings(statement: ast.stmt) -> list[str]:
    """Return the names that `statement` binds, or an empty list if running it may do anything else."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        defaults = [*statement.args.defaults, *statement.args.kw_defaults]
        return [statement.name] if not statement.decorator_list and all(map(_is_literal, defaults)) else []
    if isinstance(statement, ast.Assign | ast.AnnAssign) and _is_literal(statement.value):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        return names if len(names) == len(targets) else []
    return []


def _is_literal(expression: ast.expr | None) -> bool:
    return expression is None or all(isinstance(node, LITERAL_NODE_TYPES) for node in ast.walk(expression))


def find_module_file(module: str, files: Files) -> str | None:
    path = module.replace(".", "/")
    return next((name for name in (f"{path}/__init__.py", f"{path}.py") if name in files), None)


def _resolve_imports(
    importer: str, imports: Iterable[Import], files: Files, roots: Sequence[PathParts] = ((),)
) -> Iterator[str]:
    """Yield the files that `imports` in the file `importer` run. Importing a.b.c runs a and a.b too.

    `roots` are the directories that may be on `sys.path`.
    """
    for level, name in imports:
        search_roots = [tuple(importer.split("/")[:-level])] if level else roots
        for root in search_roots:
            parts = [*root, *name.split(".")]
            min_length = 1 if level else len(root) + 1
            for length in range(min_length, len(parts) + 1):
                path = find_module_file(".".join(parts[:length]), files)
                if path:
                    yield path


class SyntaxProblem(NamedTuple):
    line: int
    message: str


@lru_cache(maxsize=256)
def find_syntax_problem(source: str) -> SyntaxProblem | None:
    """Compile `source`, which also rejects code that parses, such as a `return` outside a function."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source.removeprefix(BYTE_ORDER_MARK), "<source>", "exec", dont_inherit=True)
            _parse_statements(source)
    except SyntaxError as error:
        return SyntaxProblem(error.lineno or 1, f"{error.msg}.")
    except ValueError, RecursionError, MemoryError:
        return SyntaxProblem(1, "it cannot be read as Python.")
    return None


def find_entry_point_problems(entry_point: str, files: Files, *, must_be_defined: bool = False) -> Iterator[str]:
    """Check the syntax of the entry point's module and of the agent's modules that it imports.

    With `must_be_defined`, also check that the module defines the entry point's name.
    """
    sources = tuple((path, text) for path, text in files.items() if path.endswith(".py"))
    try:
        # Compiling holds the GIL, for seconds if a file is large.
        yield from process_pool.compute(_check_entry_point, entry_point, sources, must_be_defined)
    except process_pool.ComputationError as error:
        yield f"The code of `{entry_point}` could not be checked. {error}"


def _check_entry_point(entry_point: str, sources: tuple[tuple[str, str], ...], must_be_defined: bool) -> list[str]:
    files = dict(sources)
    module, _, name = entry_point.partition(":")
    entry_path = find_module_file(module, files)
    if entry_path is None:
        return [f"The agent has no file {module.replace('.', '/')}.py. Push its directory, with the code in it."]
    messages = []
    paths = list(dict.fromkeys([entry_path, *_resolve_imports(entry_path, [Import(0, module)], files)]))
    for path in paths:  # The list grows as imports are found.
        if path != entry_path and files[path].startswith(BINARY_URL_PREFIX):  # Its encoding is not UTF-8.
            continue
        problem = find_syntax_problem(files[path])
        if problem:
            messages.append(f"{path}, line {problem.line}: {problem.message}")
            continue
        imports = sorted({item for statement in _parse_statements(files[path]) for item in statement.imports})
        paths += [
            imported for imported in dict.fromkeys(_resolve_imports(path, imports, files)) if imported not in paths
        ]
    if must_be_defined and not messages and not _may_define(files[entry_path], entry_path, name.partition(".")[0]):
        messages.append(f"{entry_path} does not define `{name}`.")
    return messages


def _may_define(source: str, path: str, name: str) -> bool:
    symbols = symtable.symtable(source.removeprefix(BYTE_ORDER_MARK), path, "exec").get_symbols()
    bound_names = {
        symbol.get_name()
        for symbol in symbols
        if symbol.is_assigned() or symbol.is_imported() or symbol.is_declared_global()
    }
    return bool({name, "__getattr__"} & bound_names or re.search(r"import\s+\*|globals\(\)", source))


@dataclass(frozen=True)
class SourceUsage:
    code: dict[str, str]  # The included statements of each module, by its path.
    strings: set[str]  # The string literals in those statements.
    lists_files: bool


def analyze_usage(entry_points: Iterable[str], files: Files) -> SourceUsage:
    """Return the code that `entry_points` depend on.

    An entry point's own module is included without the functions and constants that it cannot reach. Every other
    module that may be loaded is included whole.
    """
    python_paths = [path for path in files if path.endswith(".py")]
    roots = sorted({directory.parts for path in python_paths for directory in PurePosixPath(path).parents})
    included: dict[str, list[Statement]] = defaultdict(list)
    pending_paths: list[str] = []
    for entry_point in entry_points:
        module, _, name = entry_point.partition(":")
        entry_path = find_module_file(module, files)
        if entry_path:
            included[entry_path] += _select_reachable(_parse_statements(files[entry_path]), name.partition(".")[0])
            pending_paths += _resolve_imports(entry_path, [Import(0, module.rpartition(".")[0])], files, roots)
    for path, statements in included.items():
        for statement in statements:
            pending_paths += _resolve_imports(path, statement.imports, files, roots)

    whole_paths: set[str] = set()
    while True:
        for path in pending_paths:  # The list grows as imports are found.
            if path not in whole_paths:
                whole_paths.add(path)
                included[path] = _parse_leniently(files[path])
                for statement in included[path]:
                    pending_paths += _resolve_imports(path, statement.imports, files, roots)
        all_statements = [statement for statements in included.values() for statement in statements]
        identifiers = {identifier for statement in all_statements for identifier in statement.identifiers}
        strings = {string for statement in all_statements for string in statement.strings}
        has_dynamic_access = bool(identifiers & DYNAMIC_ACCESS_NAMES)
        mentioned_names = {name for string in strings for name in re.findall(r"[\w.-]+\.py\b", string)}
        pending_paths = [
            path
            for path in python_paths
            if path not in whole_paths and (has_dynamic_access or PurePosixPath(path).name in mentioned_names)
        ]
        if not pending_paths:
            break
    code = {path: "\n".join(statement.text for statement in included[path]) for path in sorted(included)}
    return SourceUsage(code, strings, lists_files=bool(identifiers & FILE_LISTING_NAMES))


def _parse_leniently(source: str) -> list[Statement]:
    """Treat a file that does not parse as one opaque statement."""
    try:
        return _parse_statements(source)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return [Statement(source)]


def _select_reachable(statements: list[Statement], entry_name: str) -> list[Statement]:
    """Return the statements that have side effects or define `entry_name`, and the definitions that they refer to."""
    indexes_by_name = defaultdict(list)
    for index, statement in enumerate(statements):
        for name in statement.defined_names:
            indexes_by_name[name].append(index)
    reached_indexes = [index for index, statement in enumerate(statements) if not statement.defined_names]
    reached_indexes += indexes_by_name.pop(entry_name, [])
    for index in reached_indexes:  # The list grows as references are found.
        for name in statements[index].identifiers | statements[index].strings:
            reached_indexes += indexes_by_name.pop(name, ())
    return [statements[index] for index in sorted(set(reached_indexes))]


def find_data_files(usage: SourceUsage, extra_strings: Iterable[str], files: Files) -> tuple[set[str], set[str]]:
    """Return the data files that a string names in full, and all data files that the code may read.

    The latter include files that a string names in part, and files that those files name in turn.
    """
    paths = {name: PurePosixPath(name) for name in files if not name.endswith(".py")}
    if not paths:
        return set(), set()
    named_files: set[str] = set()
    candidates = set(paths) if usage.lists_files else set()
    for string in {*usage.strings, *extra_strings}:
        contained_files = {name for name, path in paths.items() if path.name in string}
        segments = set(re.split(r"[/\\\s'\"]+", string))
        named_files |= {name for name in contained_files if paths[name].name in segments}
        if contained_files:  # The string may still be the end of a longer name.
            candidates |= contained_files | {name for name, path in paths.items() if string in path.name}
        elif len(string) < MAX_PATH_FRAGMENT_LENGTH:
            suffixes = set(re.findall(r"\.\w+", string))
            candidates |= {
                name
                for name, path in paths.items()
                if name != "config.yaml" and (segments & {path.stem, *path.parts[:-1]} or path.suffix in suffixes)
            }
    readable_files = sorted(candidates)
    for name in readable_files:  # The list grows as references are found.
        readable_files += [
            other for other, path in paths.items() if other not in readable_files and path.name in files[name]
        ]
    return named_files, set(readable_files)
