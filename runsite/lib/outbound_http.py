"""HTTP requests to URLs that users or models supply, with a guard against server-side request forgery."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import cache

import httpx2
from django.conf import settings

NAT64_NETWORK = ipaddress.ip_network("64:ff9b::/96")
DEFAULT_HEADERS = {"User-Agent": "Runsite", "Accept-Encoding": "gzip"}
MAX_CONNECT_ATTEMPTS = 4
REQUEST_TIMEOUT = httpx2.Timeout(30, connect=8)


class UrlRejectedError(Exception):
    """The URL has another scheme than HTTP, or its host is unknown or private. The message may be shown to users."""


@cache
def get_ssl_context() -> ssl.SSLContext:
    """Return the context that all clients share, because loading the certificates is slow."""
    return httpx2.create_ssl_context()


@asynccontextmanager
async def open_guarded_request(
    method: str, url: httpx2.URL, headers: dict[str, str], body: bytes | None = None
) -> AsyncIterator[httpx2.Response]:
    """Send one request and yield its streamed response. Redirects are not followed. Raises UrlRejectedError.

    The connection goes to an IP address that was checked, so a second DNS answer cannot redirect it.
    """
    if url.scheme not in ("http", "https") or not url.host:
        raise UrlRejectedError("Only http:// and https:// addresses can be fetched.")
    addresses = (await resolve_allowed_addresses(url))[:MAX_CONNECT_ATTEMPTS]
    async with httpx2.AsyncClient(verify=get_ssl_context(), trust_env=False, timeout=REQUEST_TIMEOUT) as client:
        for address in addresses:
            request = client.build_request(
                method,
                url.copy_with(host=address),
                headers={**DEFAULT_HEADERS, **headers, "Host": url.netloc.decode()},
                content=body,
                extensions={"sni_hostname": url.raw_host.decode()},
            )
            try:
                response = await client.send(request, stream=True)
                break
            except httpx2.ConnectError, httpx2.ConnectTimeout:
                if address == addresses[-1]:
                    raise
        async with aclosing(response):
            yield response


async def resolve_allowed_addresses(url: httpx2.URL) -> list[str]:
    """Return the host's IP addresses. Raise UrlRejectedError if one is private and `FETCH_ALLOW` lacks the host."""
    host = url.raw_host.decode()
    port = url.port or (443 if url.scheme == "https" else 80)
    try:
        address_infos = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        raise UrlRejectedError(f"There is no host named {url.host}.") from None
    addresses = list(dict.fromkeys(str(socket_address[0]) for *_, socket_address in address_infos))
    authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    if authority not in settings.FETCH_ALLOW and not all(map(is_public_address, addresses)):
        raise UrlRejectedError(
            f"Refused: {authority} is a private address. An operator can list it in RUNSITE_FETCH_ALLOW."
        )
    return addresses


def is_public_address(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        embedded_ipv4 = _get_embedded_ipv4(ip)
        if embedded_ipv4:
            return is_public_address(str(embedded_ipv4))
        if ip.is_site_local:
            return False
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


def _get_embedded_ipv4(ip: ipaddress.IPv6Address) -> ipaddress.IPv4Address | None:
    if ip in NAT64_NETWORK:
        return ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF)
    return ip.ipv4_mapped or ip.sixtofour
