"""Launching a server from a script."""

import inspect
import os
import sys
from pathlib import Path
from typing import Any

is_in_host = False


def serve(agent: Any = None, *, tools: Any = None, model: Any = None, **options: Any) -> None:
    """Run `runsite up --agent` in this script's environment. `options` are those of `runsite up`.

    Hosts import the script again, so the agent, tools and model must be among its global names.
    """
    if is_in_host:
        return
    script_globals = inspect.stack(0)[1].frame.f_globals
    script = Path(script_globals["__file__"]).absolute()
    for option, value in {"agent": agent, "tools": tools, "model": model}.items():
        if value is None or isinstance(value, str):
            options[option] = value
            continue
        global_name = next((name for name, candidate in script_globals.items() if candidate is value), None)
        if global_name is None:
            raise TypeError(f"Give `{option}` a global name in {script.name}, and pass that.")
        options[option] = f"{script.stem}:{global_name}"
    command = [sys.executable, "-P", "-m", "runsite", "up", "--python", sys.executable, "--folder", str(script.parent)]
    for option, value in options.items():
        flag = f"--{option.replace('_', '-')}"
        if value is True:
            command.append(flag)
        elif value is not None and value is not False:
            command.append(f"{flag}={value}")
    os.execvp(command[0], command)
