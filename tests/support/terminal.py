"""Running the installed `runsite` command, with pipes or on a pseudo-terminal."""

import fcntl
import json
import os
import pty
import shlex
import struct
import subprocess
import sys
import termios
import threading
from contextlib import suppress
from pathlib import Path

import pyte

from tests.support.waiting import wait_until

COMMAND = str(Path(sys.executable).with_name("runsite"))


class Shell:
    """Runs the CLI as the user of `user_client`, with `directory` as the working and home directory."""

    def __init__(self, user_client, directory):
        token = user_client.headers["Authorization"].removeprefix("Bearer ")
        self.directory = directory
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(directory), "LANG": "C.UTF-8"}
        self.environment |= {"RUNSITE_URL": user_client.site_url, "RUNSITE_TOKEN": token, "TERM": "xterm-256color"}

    def start(self, *arguments, **environment):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [COMMAND, *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment | environment, cwd=self.directory, text=True, **pipes)

    def __call__(self, *arguments, code=0, stdin="", **environment):
        """Run a command, assert that it exits with `code`, and return its process with the output as attributes."""
        process = self.start(*arguments, **environment)
        process.stdout_text, process.stderr_text = process.communicate(stdin, timeout=90)
        assert process.returncode == code, process.stdout_text + process.stderr_text
        return process

    def run_printed_command(self, printed_line, **options):
        """Run a command that another command printed, such as `next: runsite logs ...`."""
        return self(*shlex.split(printed_line.partition("runsite ")[2]), **options)

    def run_json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout_text)

    def run_rejected(self, *arguments, **options):
        """Assert that the command fails with a one-line usage error, and return that line."""
        process = self(*arguments, code=2, **options)
        assert not process.stdout_text, process.stderr_text
        assert process.stderr_text.count("\n") == 1, process.stderr_text
        return process.stderr_text

    def start_terminal(self, *arguments, **environment):
        return Terminal([COMMAND, *map(str, arguments)], self.environment | environment, self.directory)


class Terminal:
    """A process on a pseudo-terminal. `text` is the emulated screen, and `raw` is every byte written to it."""

    def __init__(self, command, environment, directory):
        self._primary_fd, secondary_fd = pty.openpty()
        fcntl.ioctl(secondary_fd, termios.TIOCSWINSZ, struct.pack("4H", 80, 160, 0, 0))
        self.raw = b""
        self._screen = pyte.Screen(160, 80)
        self._lock = threading.Lock()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), secondary_fd)
        self.process = subprocess.Popen(["setsid", "--ctty", *command], env=environment, cwd=directory, **streams)
        os.close(secondary_fd)
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()

    def _read_output(self):
        stream = pyte.ByteStream(self._screen)
        with suppress(OSError):
            while data := os.read(self._primary_fd, 65536):
                with self._lock:
                    self.raw += data
                    stream.feed(data)

    @property
    def text(self):
        with self._lock:
            return "\n".join(line.rstrip() for line in self._screen.display).rstrip()

    def wait_for_text(self, *texts):
        try:
            wait_until(lambda: all(text in self.text for text in texts))
        except AssertionError:
            raise AssertionError(f"{texts} did not appear on the screen:\n{self.text}") from None
        return self

    def send_keys(self, keys):
        os.write(self._primary_fd, keys.encode())

    def wait_for_exit(self):
        code = self.process.wait(60)
        self._reader.join(10)
        os.close(self._primary_fd)
        return code
