"""Which company serves an endpoint, and what is known about its API. This module imports no provider library."""

import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from agents.config.endpoint import Endpoint

OLLAMA_PORT = 11434
# Upper bounds on output tokens per second, for proprietary models and for hosts of open-weight models.
STANDARD_OUTPUT_RATE = 500
FAST_OUTPUT_RATE = 2000


@dataclass(frozen=True)
class Vendor:
    """`provider_class` and `model_class` name pydantic-ai's classes, in its modules called `name`.

    `max_output_rate` is set only for a vendor that is documented to stop billing when the client disconnects.
    """

    name: str
    domains: tuple[str, ...] = ()
    provider_class: str = ""
    model_class: str = ""
    max_output_rate: int | None = None


UNKNOWN_VENDOR = Vendor("")
# The source for `max_output_rate` being set is https://openrouter.ai/docs/api/reference/streaming#stream-cancellation
VENDORS = {
    vendor.name: vendor
    for vendor in (
        Vendor("alibaba", ("aliyuncs.com",), "AlibabaProvider"),
        Vendor("anthropic", ("anthropic.com",), max_output_rate=STANDARD_OUTPUT_RATE),
        Vendor("azure", ("azure.com",), max_output_rate=STANDARD_OUTPUT_RATE),
        Vendor("bedrock", ("amazonaws.com", "api.aws")),
        Vendor("cerebras", ("cerebras.ai",), "CerebrasProvider", "CerebrasModel"),
        Vendor("cohere", ("cohere.ai", "cohere.com"), max_output_rate=STANDARD_OUTPUT_RATE),
        Vendor("crusoe", ("crusoecloud.com",), "CrusoeProvider", "CrusoeModel"),
        Vendor("deepinfra", ("deepinfra.com",), max_output_rate=FAST_OUTPUT_RATE),
        Vendor("deepseek", ("deepseek.com",), "DeepSeekProvider", max_output_rate=STANDARD_OUTPUT_RATE),
        Vendor("fireworks", ("fireworks.ai",), "FireworksProvider", max_output_rate=FAST_OUTPUT_RATE),
        Vendor("google", ("googleapis.com",)),
        Vendor("groq", ("groq.com",)),
        Vendor("heroku", ("inference.heroku.com",), "HerokuProvider"),
        Vendor("meta", ("meta.ai",), "MetaProvider"),
        Vendor("mistral", ("mistral.ai",)),
        Vendor("moonshotai", ("moonshot.ai", "moonshot.cn"), "MoonshotAIProvider"),
        Vendor("nebius", ("nebius.com",), "NebiusProvider"),
        Vendor("novita", ("novita.ai",), max_output_rate=FAST_OUTPUT_RATE),
        Vendor("ollama", ("ollama.com",), "OllamaProvider"),
        Vendor("openai", ("openai.com",), max_output_rate=STANDARD_OUTPUT_RATE),
        Vendor("openrouter", ("openrouter.ai",), "OpenRouterProvider", "OpenRouterModel"),
        Vendor("ovhcloud", ("ai.cloud.ovh.net",), "OVHcloudProvider"),
        Vendor("sambanova", ("sambanova.ai",), "SambaNovaProvider"),
        Vendor("snowflake", ("snowflakecomputing.com",), "SnowflakeProvider", "SnowflakeModel"),
        Vendor("together", ("together.xyz", "together.ai"), "TogetherProvider", max_output_rate=FAST_OUTPUT_RATE),
        Vendor("vercel", ("ai-gateway.vercel.sh",), "VercelProvider"),
        Vendor("xai", ("x.ai",), max_output_rate=STANDARD_OUTPUT_RATE),
        Vendor("zai", ("z.ai", "bigmodel.cn"), "ZaiProvider", "ZaiModel"),
    )
}
# Only a gateway can serve these proprietary models under OpenRouter's names.
GATEWAY_MODEL_PREFIXES = ("anthropic/claude", "google/gemini")
MISTRAL_MODEL_ID = re.compile(r"(mi[sx]|minis|magis|devs|codes|pix|vox)tral", re.IGNORECASE)


@lru_cache(maxsize=256)
def identify_vendor(endpoint: Endpoint) -> Vendor:
    """Identify the vendor by host name, then by API format, port or model id."""
    url = urlsplit(endpoint.base_url)
    host = f".{url.hostname}"
    for vendor in VENDORS.values():
        if any(host.endswith(f".{domain}") for domain in vendor.domains):
            return vendor
    if endpoint.provider != "openai-compatible":
        return VENDORS.get(endpoint.provider, UNKNOWN_VENDOR)
    if url.netloc.endswith(f":{OLLAMA_PORT}"):
        return VENDORS["ollama"]
    if "openrouter" in endpoint.base_url.lower() or endpoint.model_id.startswith(GATEWAY_MODEL_PREFIXES):
        return VENDORS["openrouter"]
    return UNKNOWN_VENDOR


def get_max_output_rate(endpoint: Endpoint, upstream_name: str) -> int | None:
    """Return the maximum tokens per second of `endpoint`, or None if billing may continue after a disconnect.

    For OpenRouter this depends on `upstream_name`, the provider to which it routed the request.
    """
    vendor = identify_vendor(endpoint)
    if vendor.name == "openrouter":
        vendor = VENDORS.get(upstream_name.lower(), UNKNOWN_VENDOR)
    return vendor.max_output_rate


def rejects_user_after_tool(endpoint: Endpoint) -> bool:
    """Mistral's API and chat templates require an assistant message between a tool message and a user message."""
    return identify_vendor(endpoint).name == "mistral" or bool(MISTRAL_MODEL_ID.search(endpoint.model_id))


def may_truncate_input(endpoint: Endpoint) -> bool:
    """Hosted APIs reject an oversized request, whereas a self-hosted server may drop part of it."""
    return endpoint.provider == "openai-compatible" and identify_vendor(endpoint).name in ("", "ollama")
