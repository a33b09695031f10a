"""Executing a notebook's cells in one namespace, and capturing their outputs in Jupyter's format."""

import ast
import base64
import builtins
import inspect
import io
import linecache
import os
import pprint
import re
import shutil
import sys
import tempfile
import types
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from typing import Any

from runsite.sdk.pipe import describe_error
from runsite.sdk.protocol import Json

RICH_MEDIA_TYPES = {"html": "text/html", "markdown": "text/markdown", "svg": "image/svg+xml", "png": "image/png"}
DISPLAY_MAGIC = re.compile(r"(?m)^%(matplotlib|config)\b.*")
MAX_PRINTED_CHARACTERS = 100_000
MAX_OUTPUTS = 100


class CapturedStream(io.TextIOBase):
    """Records what a cell prints as its output, and copies it to the host's stdout, which is the live log."""

    def __init__(self, kernel: "Kernel", name: str) -> None:
        self._kernel = kernel
        self._name = name
        self._log = sys.stdout

    def write(self, text: str) -> int:
        kernel = self._kernel
        kept_text = text[: max(MAX_PRINTED_CHARACTERS - kernel.printed_length, 0)]
        if kept_text:
            outputs = kernel.outputs
            if not outputs or outputs[-1].get("name") != self._name:
                outputs.append({"output_type": "stream", "name": self._name, "text": []})
            kernel.printed_length += len(kept_text)
            truncation_note = "\n[The rest was left out.]" if kernel.printed_length == MAX_PRINTED_CHARACTERS else ""
            outputs[-1]["text"].append(kept_text + truncation_note)
            self._log.write(kept_text.encode(errors="replace").decode())
        return len(text)


class Kernel:
    def __init__(self, table_directory: str) -> None:
        # The sandbox mounts the directory read-only, and a notebook may write next to its tables.
        if not os.access(table_directory, os.W_OK):
            table_directory = shutil.copytree(table_directory, f"{tempfile.gettempdir()}/notebook")
        os.chdir(table_directory)
        os.environ["MPLBACKEND"] = "agg"
        warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
        self._main_module = types.ModuleType("__main__")
        sys.modules["__main__"] = self._main_module
        builtins.display = self._display  # type: ignore[attr-defined]
        self.outputs: list[Json] = []
        self.printed_length = 0
        self._execution_count = 0

    def run_cell(self, source: str, resolve_awaitable: Callable[[Any], Any]) -> list[Json]:
        """Return the cell's outputs. `resolve_awaitable` runs a cell that has a top-level `await`."""
        self.outputs = []
        self.printed_length = 0
        self._execution_count += 1
        try:
            with redirect_stdout(CapturedStream(self, "stdout")), redirect_stderr(CapturedStream(self, "stderr")):
                value = self._execute(DISPLAY_MAGIC.sub("", source), resolve_awaitable)
                if value is not None and not source.rstrip().endswith(";"):
                    result = {
                        "data": _build_mime_bundle(value),
                        "metadata": {},
                        "execution_count": self._execution_count,
                    }
                    self.outputs.append({"output_type": "execute_result", **result})
                self._display_figures()
        except (Exception, SystemExit) as error:
            report = describe_error(error)
            error_output = {
                "output_type": "error",
                "ename": report["type"],
                "evalue": report["text"],
                "traceback": report["traceback"].splitlines(),
            }
            return [*self.outputs[:MAX_OUTPUTS], error_output]
        return self.outputs[:MAX_OUTPUTS]

    def _execute(self, source: str, resolve_awaitable: Callable[[Any], Any]) -> Any:
        """Return the value of the last statement, if that is an expression."""
        file_name = f"<cell {self._execution_count}>"
        linecache.cache[file_name] = (len(source), None, source.splitlines(keepends=True), file_name)

        def evaluate(tree: ast.Module | ast.Expression, mode: str) -> Any:
            code = compile(tree, file_name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            value = eval(code, vars(self._main_module))
            return resolve_awaitable(value) if code.co_flags & inspect.CO_COROUTINE else value

        module = ast.parse(source, file_name)
        last_statement = module.body[-1] if module.body else None
        if not isinstance(last_statement, ast.Expr):
            return evaluate(module, "exec")
        evaluate(ast.Module(module.body[:-1], []), "exec")
        return evaluate(ast.Expression(last_statement.value), "eval")

    def _display(self, *values: object) -> None:
        for value in values:
            self.outputs.append({"output_type": "display_data", "data": _build_mime_bundle(value), "metadata": {}})

    def _display_figures(self) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None:
            return
        for number in pyplot.get_fignums():
            image = io.BytesIO()
            pyplot.figure(number).savefig(image, format="png", bbox_inches="tight")
            self._display(types.SimpleNamespace(_repr_png_=image.getvalue))
            self.outputs[-1]["data"]["text/plain"] = "<Figure>"
        pyplot.close("all")


def _build_mime_bundle(value: object) -> dict[str, str]:
    bundle = {"text/plain": pprint.pformat(value, sort_dicts=False)[:MAX_PRINTED_CHARACTERS]}
    if isinstance(value, type):
        return bundle
    for name, media_type in RICH_MEDIA_TYPES.items():
        method = getattr(value, f"_repr_{name}_", None)
        content = method() if callable(method) else None
        if isinstance(content, tuple):  # The content and its metadata.
            content = content[0]
        if isinstance(content, bytes):
            bundle[media_type] = base64.b64encode(content).decode()
        elif isinstance(content, str):
            bundle[media_type] = content
    return bundle


@cache
def get_kernel(table_directory: str) -> Kernel:
    return Kernel(table_directory)
