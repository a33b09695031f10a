"""The child's side of `call_in_child`. It imports only the module of the function that it calls."""

import os
import signal
import sys
import threading
import time
from pkgutil import resolve_name

import orjson

from runsite.lib.errors import InvalidRequestError

PARENT_POLL_INTERVAL_SECONDS = 0.2


def exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(PARENT_POLL_INTERVAL_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)  # This process leads its own group.


if __name__ == "__main__":
    threading.Thread(target=exit_with_parent, args=[os.getppid()], daemon=True).start()
    response_stream = sys.stdout.buffer
    sys.stdout = sys.stderr  # What a library prints must not corrupt the response.
    try:
        function = resolve_name(sys.argv[1])
        response = {"value": function(**orjson.loads(sys.stdin.buffer.read()))}
    except InvalidRequestError as error:
        response = {"error": str(error)}
    response_stream.write(orjson.dumps(response, default=str))
    response_stream.flush()
    os._exit(0)  # Tearing down a large library can take longer than the call did.
