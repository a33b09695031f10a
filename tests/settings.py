"""The production settings, with a temporary data directory. The `server` fixture starts the services in it."""

import atexit
import os
import shutil
import sys
import tempfile

CLEARED_PREFIXES = ("RUNSITE_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "HF_")

for name in list(os.environ):
    if name in ("DATABASE_URL", "REDIS_URL") or name.startswith(CLEARED_PREFIXES):
        del os.environ[name]
os.environ["RUNSITE_DATA"] = tempfile.mkdtemp(prefix="runsite-tests-")
os.environ["RUNSITE_PLUGINS"] = "tests.support.tools"
os.environ["RUNSITE_LEASE_SECONDS"] = "4"
os.environ["RUNSITE_REQUESTS_PER_MINUTE"] = "100000"
os.environ["AUTHLIB_INSECURE_TRANSPORT"] = "1"  # For the identity provider that the tests run.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"  # Playwright leaves an event loop running in the tests' thread.
# Containers often disable the bytecode cache. Without it, each server process takes three times as long to start.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
atexit.register(shutil.rmtree, os.environ["RUNSITE_DATA"], ignore_errors=True)

from runsite.settings import *  # noqa: E402, F403
