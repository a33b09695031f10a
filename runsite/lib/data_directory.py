"""The data directory, which holds a server's secret key, embedded database and sockets, and other locations."""

import hashlib
import json
import os
import re
import secrets
import stat
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import platformdirs
lazy from filelock import FileLock  # Slow to import, and the terminal client imports this module.

from runsite.lib.errors import InvalidRequestError

# A socket's path must fit in about 100 bytes, and Postgres appends 20 to the directory.
MAX_SOCKET_DIRECTORY_BYTES = 80
SECRET_KEY_FILE = "secret.key"
CLIENT_FILE = "client.json"  # The server's URL and an API token, which `runsite up` writes for local clients.
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8780


@dataclass(frozen=True)
class DataDirectory:
    path: Path

    @classmethod
    def from_environment(cls) -> DataDirectory:
        path = os.environ.get("RUNSITE_DATA") or platformdirs.user_data_dir("runsite")
        return cls(Path(path).expanduser().resolve())

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidRequestError(f"Cannot use {self.path} as the data directory: {error.strerror}.") from None
        if not os.access(self.path, os.W_OK):
            raise InvalidRequestError(f"Cannot write to the data directory {self.path}. Choose another with --data.")

    def get_socket_directory(self) -> Path:
        """Create a directory that only this user can access. It is the embedded services' only access control."""
        self.create()
        directory = self.path / "sockets"
        is_url_safe = quote(str(directory)) == str(directory)
        if len(bytes(directory)) > MAX_SOCKET_DIRECTORY_BYTES or not is_url_safe:
            directory = Path("/tmp") / f"runsite-{hashlib.sha256(bytes(self.path)).hexdigest()[:16]}"
        directory.mkdir(mode=0o700, exist_ok=True)
        status = directory.lstat()
        if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
            raise InvalidRequestError(
                f"{directory} must be a directory that only you can access. Remove it and start again."
            )
        return directory

    def get_database_url(self) -> str:
        return (
            os.environ.get("DATABASE_URL") or f"postgresql://runsite@:5432/runsite?host={self.get_socket_directory()}"
        )

    def get_redis_url(self) -> str:
        return os.environ.get("REDIS_URL") or f"unix://{self.get_socket_directory() / 'redis.sock'}"

    def get_local_url(self) -> str:
        """Return the URL at which `runsite up` last served this directory, or else the default one."""
        return self.read_json(CLIENT_FILE).get("url") or f"http://{DEFAULT_HOST}:{DEFAULT_PORT}"

    def get_secret_key(self) -> str:
        """Return RUNSITE_SECRET_KEY, or else the stored key, which is generated on first use."""
        key = os.environ.get("RUNSITE_SECRET_KEY")
        if key:
            return key
        self.create()
        key_path = self.path / SECRET_KEY_FILE
        with FileLock(self.path / "secret.lock"):
            if not key_path.exists():
                self.write_file(SECRET_KEY_FILE, secrets.token_urlsafe(50))
        return key_path.read_text().strip()

    def get_log_path(self, name: str) -> Path:
        (self.path / "logs").mkdir(mode=0o700, exist_ok=True)
        return self.path / "logs" / f"{name}.log"

    def read_json(self, name: str) -> dict[str, str]:
        """Return the content of the file `name`, or an empty dict if it is missing or invalid."""
        try:
            return json.loads((self.path / name).read_text())
        except OSError, ValueError:
            return {}

    def write_file(self, name: str, text: str) -> None:
        """Atomically replace the file `name`. Only this user can read it."""
        try:
            with tempfile.NamedTemporaryFile("w", dir=self.path, delete_on_close=False) as temporary_file:
                temporary_file.write(text)
                temporary_file.flush()
                os.fsync(temporary_file.fileno())
                Path(temporary_file.name).replace(self.path / name)
        except OSError as error:
            raise InvalidRequestError(f"Cannot write {self.path / name}: {error.strerror}.") from None


def get_cache_directory() -> Path:
    """Return the directory for downloads, which all of this user's data directories share."""
    return platformdirs.user_cache_path("runsite", ensure_exists=True)


def get_asset_directory(name: str) -> Path:
    """Locate `templates`, `static` or `docs`: inside the package in a wheel, and next to it in a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


def get_public_url() -> str:
    """Return RUNSITE_PUBLIC_URL normalized like a browser's Origin header, or an empty string if it is unset."""
    url = os.environ.get("RUNSITE_PUBLIC_URL", "").strip().lower()
    if not url:
        return ""
    match = re.fullmatch(r"(https?)://([a-z0-9.-]+|\[[0-9a-f:]+\])(:[0-9]+)?/?", url)
    if not match:
        raise InvalidRequestError("RUNSITE_PUBLIC_URL must be a URL with no path, such as https://runsite.example.com.")
    scheme, host, port = match.groups(default="")
    if (scheme, port) in (("https", ":443"), ("http", ":80")):
        port = ""
    return f"{scheme}://{host}{port}"
