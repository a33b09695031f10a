"""The terminal client's connection to a server's REST API."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlencode

lazy import urllib3

from runsite.lib.data_directory import CLIENT_FILE, DataDirectory
from runsite.lib.errors import ConflictError, InvalidRequestError, NotFoundError

LOGIN_FILE = "login.json"
READ_TIMEOUT_SECONDS = 30
TRANSFER_TIMEOUT_SECONDS = 300
MAX_PAGE_SIZE = 1000


class ServerUnreachableError(InvalidRequestError):
    """The connection failed or the server returned a 5xx status. A retry may succeed."""


class ForbiddenError(InvalidRequestError):
    status = 403


ERRORS_BY_STATUS = {403: ForbiddenError, 404: NotFoundError, 409: ConflictError}


class ApiClient:
    """Paths are relative to /api/v1/. Query parameters and body fields that are None are omitted."""

    def __init__(self, url: str, token: str) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise InvalidRequestError(f"{url} is not a server URL, such as https://runsite.example.com.")
        if not (token.isascii() and token.isprintable()):
            raise InvalidRequestError("A token has only letters, digits, - and _. Copy it again.")
        self.url = url.rstrip("/")
        self._token = token
        self._http = urllib3.PoolManager(maxsize=2)

    @classmethod
    def from_environment(cls) -> ApiClient:
        """Use RUNSITE_URL and RUNSITE_TOKEN, or else what `runsite login` stored, or else what `runsite up` stored."""
        url = os.environ.get("RUNSITE_URL", "").strip().rstrip("/")
        token = os.environ.get("RUNSITE_TOKEN", "").strip().rstrip("/")
        if url and token:
            return cls(url, token)
        data_directory = DataDirectory.from_environment()
        for file_name in (LOGIN_FILE, CLIENT_FILE):
            stored = data_directory.read_json(file_name)
            if "token" in stored and url in ("", stored["url"]):  # Never send a stored token to another server.
                return cls(stored["url"], token or stored["token"])
        raise InvalidRequestError(
            f"You are not signed in. Run `runsite login {url or 'URL'}`, or start a server with `runsite up`."
        )

    def get(self, path: str, **query: Any) -> Any:
        query_string = urlencode(_drop_none(query), doseq=True, errors="replace")
        long_poll_seconds = query.get("wait") or 0
        return self._request("GET", f"{path}?{query_string}", READ_TIMEOUT_SECONDS + long_poll_seconds)

    def iterate(self, path: str, **query: Any) -> Iterator[Any]:
        """Yield the results of every page of a list."""
        page = self.get(path, **{"limit": MAX_PAGE_SIZE, **query})
        yield from page["results"]
        while page["next"]:
            page = self._request("GET", page["next"].partition("/api/v1/")[2], READ_TIMEOUT_SECONDS)
            yield from page["results"]

    def post(
        self, path: str, *, attachments: Sequence[Path] = (), idempotency_key: str | None = None, **body: Any
    ) -> Any:
        """With an `idempotency_key`, the request is retried if its response is lost."""
        body = _drop_none(body)
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        if not attachments:
            headers["Content-Type"] = "application/json"
            return self._request("POST", path, TRANSFER_TIMEOUT_SECONDS, headers, body=json.dumps(body))
        fields: list[tuple[str, Any]] = []
        for name, value in body.items():
            items = value if isinstance(value, list) else [value]
            fields += [(name, item) for item in items]
        fields += [("files", (file.name, file.read_bytes())) for file in attachments]
        return self._request("POST", path, TRANSFER_TIMEOUT_SECONDS, headers, fields=fields)

    def download(self, path: str, output: IO[bytes]) -> None:
        with self._request("GET", path, TRANSFER_TIMEOUT_SECONDS, preload_content=False) as response:
            shutil.copyfileobj(response, output)

    def delete(self, path: str, project: str | None) -> None:
        query_string = urlencode({"project": project} if project else {})
        self._request("DELETE", f"{path}?{query_string}", READ_TIMEOUT_SECONDS)

    def _request(
        self, method: str, path: str, timeout_seconds: float, headers: dict[str, str] | None = None, **options: Any
    ) -> Any:
        headers = headers or {}
        is_idempotent = method == "GET" or "Idempotency-Key" in headers
        # A rate-limited request had no effect, so any method is retried after the response's Retry-After.
        retries = urllib3.Retry(
            connect=0, other=0, read=int(is_idempotent), status=3, allowed_methods=None, raise_on_status=False
        )
        try:
            response = self._http.request(
                method,
                f"{self.url}/api/v1/{path}",
                headers={"Authorization": f"Bearer {self._token}", **headers},
                timeout=urllib3.Timeout(connect=5, read=timeout_seconds),
                retries=retries,
                redirect=False,
                **options,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            reason = getattr(cause.__cause__, "strerror", None) or cause
            remedy = "Start it with `runsite up`, or choose another with `runsite login URL`."
            raise ServerUnreachableError(f"Cannot reach {self.url} ({reason}). {remedy}") from None
        return self._parse_response(response)

    def _parse_response(self, response: urllib3.BaseHTTPResponse) -> Any:
        """Return the JSON body, or `response` itself if it is empty or a zip file. Raise for an error status."""
        summary = f"{self.url} answered {response.status}"
        is_from_runsite = "Runsite-API" in response.headers
        if response.status >= 500:
            detail = response.json()["detail"] if is_from_runsite else "Try again, or ask its admin to read its log."
            raise ServerUnreachableError(f"{summary}. {detail}")
        if response.status == 401:
            raise InvalidRequestError(
                f"The token is unknown, expired or revoked. Run `runsite login {self.url}` with a new one."
            )
        if response.status == 204 or response.headers.get("Content-Type") == "application/zip":
            return response
        if not is_from_runsite:
            raise InvalidRequestError(f"{summary}, but not as Runsite does. Check the URL.")
        if response.status >= 400:
            error_class = ERRORS_BY_STATUS.get(response.status, InvalidRequestError)
            raise error_class(response.json().get("detail", f"{summary}."))
        return response.json()


def _drop_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
