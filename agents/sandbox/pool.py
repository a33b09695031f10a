"""A worker's pool of hosts. A host serves one run at a time, and is reused only for an equal `HostSpec`."""

import asyncio
from functools import cache

from django.conf import settings

from agents.sandbox.host import Host
from agents.sandbox.launch import HostSpec
from runsite.lib.fair_share import SlotQueue

MAX_WARM_HOSTS = 16
WARM_HOST_TIMEOUT_SECONDS = 600

# Each idle host with the timer that evicts it, oldest first.
_warm_hosts: dict[Host, asyncio.TimerHandle] = {}


@cache
def get_slot_queue() -> SlotQueue:
    return SlotQueue(settings.HOSTS_PER_WORKER)


async def acquire_host(spec: HostSpec) -> Host:
    """Return a warm host for `spec`, or start one. The caller must hold a slot of `get_slot_queue()`."""
    for host in reversed(_warm_hosts):
        if host.spec == spec and host.is_alive:
            _warm_hosts.pop(host).cancel()
            host.set_suspended(False)
            return host
    host = Host(spec)
    try:
        await host.start()
    except BaseException:
        host.terminate()
        raise
    return host


async def release_host(host: Host) -> None:
    """Keep `host` warm if no state of its run remains in it, and otherwise terminate it."""
    host.listener = None
    is_reusable = False
    try:
        if host.is_alive and not host.is_tainted:
            host.set_suspended(True)
            for file in (host.directory / "files").iterdir():
                file.unlink()
            is_reusable = not await host.has_residual_state()
    finally:
        if not is_reusable:
            host.terminate()
    if is_reusable:
        _warm_hosts[host] = asyncio.get_running_loop().call_later(WARM_HOST_TIMEOUT_SECONDS, _evict_host, host)
        if len(_warm_hosts) > MAX_WARM_HOSTS:
            _evict_host(next(iter(_warm_hosts)))


def _evict_host(host: Host) -> None:
    _warm_hosts.pop(host).cancel()
    host.terminate()
