"""The `fetch_url` tool."""

import asyncio
import tempfile
from pathlib import Path

import httpx2

from agents.tools.capabilities import Capabilities
from agents.tools.child_process.runner import call_in_child
from agents.tools.registry import ToolError, ToolOutput, tool
from runsite.lib.formatting import format_count
from runsite.lib.outbound_http import UrlRejectedError, open_guarded_request

MAX_BODY_BYTES = 32 * 2**20
MAX_REDIRECTS = 5
TEXT_MEDIA_TYPE_PARTS = ("text/", "json", "xml", "javascript", "yaml")
EXTRACT_PAGE_TEXT = "agents.formats.web_pages:extract_page_text"
DECODE_DOWNLOAD = "agents.formats.extraction:decode_download"


@tool("🌐", read_only=True, summary_argument="url", capabilities=Capabilities(fetches_url=True))
async def fetch_url(url: str) -> ToolOutput:
    """Fetch a public web page or text file, and get its readable text."""
    absolute_url = url.strip() if "://" in url else f"https://{url.strip()}"
    try:
        response, body = await _follow_redirects(httpx2.URL(absolute_url))
    except UrlRejectedError as error:
        raise ToolError(str(error)) from None
    except (httpx2.InvalidURL, UnicodeError, OverflowError) as error:
        raise ToolError(f"That is not a valid address: {error}") from None
    except httpx2.HTTPError as error:
        raise ToolError(f"Could not fetch it: {str(error) or type(error).__name__}") from None
    text = await _extract_text(response, body)
    return ToolOutput(text, f"{format_count(len(text), 'character')}: {text[:400]}")


async def _follow_redirects(url: httpx2.URL) -> tuple[httpx2.Response, bytearray]:
    """Return the final response and its body. Each redirect's target passes the address guard again."""
    for _ in range(MAX_REDIRECTS + 1):
        async with open_guarded_request("GET", url, {}) as response:
            if not response.has_redirect_location:
                return response, await _read_text_body(response)
        url = url.join(response.headers["Location"])
    raise ToolError(f"The address redirects more than {MAX_REDIRECTS} times.")


async def _read_text_body(response: httpx2.Response) -> bytearray:
    if not response.is_success:
        raise ToolError(f"The server answered {response.status_code} {response.reason_phrase}.")
    media_type = response.headers.get("Content-Type", "text/plain").partition(";")[0].lower()
    if not any(part in media_type for part in TEXT_MEDIA_TYPE_PARTS) or "officedocument" in media_type:
        raise ToolError(f"That is {media_type}, which has no readable text.")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise ToolError(f"The page is larger than {MAX_BODY_BYTES // 2**20} MB.")
    return body


async def _extract_text(response: httpx2.Response, body: bytearray) -> str:
    is_html = "html" in response.headers.get("Content-Type", "")
    encoding = response.encoding if response.charset_encoding else ""
    if not is_html and encoding in ("", "utf-8") and body.isascii():
        return body.decode()
    with tempfile.NamedTemporaryFile(prefix="runsite-page-") as file:
        await asyncio.to_thread(Path(file.name).write_bytes, body)
        function = EXTRACT_PAGE_TEXT if is_html else DECODE_DOWNLOAD
        return await call_in_child(function, path=file.name, encoding=encoding)
