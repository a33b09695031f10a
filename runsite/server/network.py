"""Validating the address that the server listens on."""

import errno
import ipaddress
import os
import socket

from runsite.lib.data_directory import get_public_url
from runsite.lib.errors import InvalidRequestError


def configure_host(host: str, allow_network: bool) -> None:
    """Reject a non-loopback `host` unless `allow_network`, and set the default of RUNSITE_ALLOWED_HOSTS."""
    try:
        is_loopback = host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_loopback = False
    if not is_loopback and not allow_network:
        raise InvalidRequestError(
            f"--host {host} would let other machines reach this server. Add --allow-network if you mean it."
        )
    os.environ.setdefault("RUNSITE_ALLOWED_HOSTS", _format_url_host(host) if is_loopback or get_public_url() else "*")


def check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InvalidRequestError(
                f"Port {port} is already in use. Stop the process that uses it, or choose another with --port."
            ) from None
        raise InvalidRequestError(f"Cannot listen on {host}, port {port}: {error}. Check --host and --port.") from None


def build_url(host: str, port: int) -> str:
    """Return the URL at which a local client reaches a server that listens on `host` and `port`."""
    client_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{_format_url_host(client_host)}:{port}"


def _format_url_host(host: str) -> str:
    return f"[{host}]" if ":" in host else host
