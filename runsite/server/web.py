"""The entry point of a web process."""

import json
from typing import Any

from daphne import http_protocol
from daphne.endpoints import build_endpoint_description_strings
from daphne.server import Server
from django.conf import settings

from runsite.server import bootstrap, garbage_collection
lazy from runsite import asgi


def _get_max_request_bytes() -> int:
    return (settings.TABLE_MEGABYTES + settings.CHAT_MEGABYTES) * 2**20 + settings.DATA_UPLOAD_MAX_MEMORY_SIZE


class BoundedRequest(http_protocol.WebRequest):
    """Limits the size of a request body, and leaves form parsing to Django. Daphne has an option for neither."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Twisted would parse each upload in memory, on the event loop, before Django does.
        super().__init__(*args, **kwargs, parsePOSTFormSubmission=False)
        self._received_bytes = 0
        self._is_rejected = False

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        self._check_size(length or 0)

    def handleContentChunk(self, data: bytes) -> None:
        self._received_bytes += len(data)
        self._check_size(self._received_bytes)
        if not self._is_rejected:
            super().handleContentChunk(data)

    def requestReceived(self, *request_line: bytes) -> None:
        if self._is_rejected:
            self.channel.loseConnection()
        else:
            super().requestReceived(*request_line)

    def _check_size(self, size: int) -> None:
        """Respond with 413 before Twisted stores the whole body.

        The rest of the body is read and discarded, so that the client finishes sending and reads the response.
        """
        if size <= _get_max_request_bytes() or self._is_rejected:
            return
        self._is_rejected = True
        detail = f"A request is at most {_get_max_request_bytes() // 2**20} MB, files included."
        body = json.dumps({"detail": detail, "problems": []})
        response_lines = [
            "HTTP/1.1 413 Content Too Large",
            "Content-Type: application/json",
            "Runsite-API: 1",
            f"Content-Length: {len(body)}",
            "Connection: close",
            "",
            body,
        ]
        self.channel.transport.write("\r\n".join(response_lines).encode())


def run_web_server(host: str, port: int) -> None:
    with garbage_collection.suspend_collection():
        asgi.start_web_process()
    bootstrap.check_settings()
    garbage_collection.tune_collection()
    http_protocol.WebRequest = BoundedRequest  # Daphne has no setting for the request class.
    # Daphne's command line would import from the current directory, and log sign-in links.
    Server(asgi.application, build_endpoint_description_strings(host, port), verbosity=0, server_name="").run()
