"""The `web_search` tool."""

from typing import Any

import httpx2

from agents.models import SearchService
from agents.tools.capabilities import Capabilities
from agents.tools.registry import ToolError, ToolOutput, tool
from runsite.lib.database.async_calls import retry_database_call
from runsite.lib.formatting import format_count, truncate_line
from runsite.lib.outbound_http import get_ssl_context

MAX_RESULT_COUNT = 8


@tool(
    "🔎",
    read_only=True,
    summary_argument="query",
    capabilities=Capabilities(returns_trusted_urls=True),
    is_available=lambda: SearchService.objects.exists(),
)
async def web_search(query: str) -> ToolOutput:
    """Search the web, and get the title, address and a snippet of the best matches."""
    service = await retry_database_call(SearchService.objects.first)
    if service is None:
        raise ToolError("This server no longer has a search service.")
    try:
        async with httpx2.AsyncClient(verify=get_ssl_context(), timeout=30) as client:
            response = await client.send(_build_request(client, service, query))
        payload = response.raise_for_status().json()
        hits = [_normalize_hit(hit) for hit in payload.get("web", payload).get("results", [])[:MAX_RESULT_COUNT]]
    except httpx2.HTTPStatusError as error:
        raise ToolError(f"{service} answered {error.response.status_code}.") from None
    except httpx2.HTTPError as error:
        raise ToolError(f"Could not reach {service}: {type(error).__name__}.") from None
    except ValueError, AttributeError, KeyError, TypeError:
        raise ToolError(f"{service} did not answer with search results. Check its address.") from None
    return ToolOutput(hits, format_count(len(hits), "result") + "".join(f" · {hit['title']}" for hit in hits[:3]))


def _build_request(client: httpx2.AsyncClient, service: SearchService, query: str) -> httpx2.Request:
    base_url = service.base_url.rstrip("/")
    api_key = service.api_key
    auth_headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
    if service.kind == SearchService.Kind.BRAVE:
        url = f"{base_url or 'https://api.search.brave.com'}/res/v1/web/search"
        headers = {"X-Subscription-Token": api_key, "Accept": "application/json"}
        return client.build_request("GET", url, params={"q": query, "count": MAX_RESULT_COUNT}, headers=headers)
    if service.kind == SearchService.Kind.TAVILY:
        url = f"{base_url or 'https://api.tavily.com'}/search"
        return client.build_request(
            "POST", url, json={"query": query, "max_results": MAX_RESULT_COUNT}, headers=auth_headers
        )
    return client.build_request(
        "GET", f"{base_url}/search", params={"q": query, "format": "json"}, headers=auth_headers
    )


def _normalize_hit(hit: dict[str, Any]) -> dict[str, str]:
    snippet = hit.get("content") or hit.get("description") or ""
    return {"title": hit.get("title") or "", "url": hit["url"], "snippet": truncate_line(snippet, 500)}
