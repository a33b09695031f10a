"""The client of each provider. Provider libraries take seconds to import, so they are loaded on first use."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from agents.config.endpoint import Endpoint
from agents.llm.client import ModelClient
from agents.llm.demo import DemoClient
from runsite.lib.errors import InvalidRequestError


def _create_http_client(endpoint: Endpoint, api_key: str) -> ModelClient:
    from agents.llm.http_client import HttpClient

    return HttpClient(endpoint, api_key)


HTTP_PROVIDERS = ("openai-compatible", "openai", "anthropic", "google")
PROVIDERS: dict[str, Callable[[Endpoint, str], ModelClient]] = {
    **dict.fromkeys(HTTP_PROVIDERS, _create_http_client),
    "demo": lambda endpoint, api_key: DemoClient(),
}


def create_client(endpoint: Endpoint, api_key: str) -> ModelClient:
    if endpoint.provider not in PROVIDERS:
        raise InvalidRequestError(f"This process knows no provider named {endpoint.provider}. Check RUNSITE_PLUGINS.")
    return PROVIDERS[endpoint.provider](endpoint, api_key)


get_shared_client = lru_cache(maxsize=256)(create_client)  # For one event loop, so that its runs share connections.


def run_on_new_loop[T](request: Coroutine[Any, Any, T]) -> T:
    """Run `request` from synchronous code on a new event loop. On the web server's loop, an import would block it."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(asyncio.run, request).result()
