"""Creating launchers."""

import shlex
import sys

from agents.models import Launcher
from tests.support.clients import make_unique_name


def create_launcher(code):
    """Create a launcher that runs the Python `code` with the run as its argument. Returns its name."""
    return Launcher.objects.create(
        name=make_unique_name("cluster"), command=shlex.join([sys.executable, "-c", code, "{run}"])
    ).name
