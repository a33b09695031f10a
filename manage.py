#!/usr/bin/env python
"""Django's command line. It starts the embedded services for the command unless they are already running."""

import os
import sys
from contextlib import nullcontext

from django.core.management import execute_from_command_line

from runsite.lib.data_directory import DataDirectory
from runsite.lib.errors import InvalidRequestError
from runsite.server.services import ensure_services

COMMANDS_WITHOUT_DATABASE = {"help", "--help", "-h", "version", "--version", "check", "diffsettings", "startapp"}

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "runsite.settings")
    command = sys.argv[1] if len(sys.argv) > 1 else "help"
    needs_services = command not in COMMANDS_WITHOUT_DATABASE
    try:
        with ensure_services(DataDirectory.from_environment()) if needs_services else nullcontext():
            execute_from_command_line(sys.argv)
    except InvalidRequestError as error:
        sys.exit(str(error))
