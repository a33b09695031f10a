"""URLs that came from a user or a search. The model did not compose them, so they cannot leak a run's files."""

import re

from agents.tools.capabilities import get_capabilities
from runsite.lib.json_values import Json

UNTRUSTED_URL_REASON = "This run has attached files, and the address came neither from a person nor from a search."
WORD_BOUNDARY = re.compile(r"""[\s<>"`]+|\]\(""")


def _normalize_url(url: str) -> str:
    """Remove the scheme, the fragment and a trailing slash."""
    return re.sub(r"^https?://", "", url.strip(), flags=re.IGNORECASE).partition("#")[0].removesuffix("/")


def _list_url_candidates(word: str) -> set[str]:
    """Return the normalized URLs that `word` may be, with and without its trailing punctuation."""
    if "." not in word and "://" not in word:
        return set()
    url = word.lstrip("(['*")
    return {_normalize_url(candidate) for candidate in (url, url.rstrip(".,;:!?"), url.rstrip(".,;:!?)]'*"))}


class TrustedUrls:
    def __init__(self) -> None:
        self._result_urls: set[str] = set()
        self._texts: list[str] = []

    def add_text(self, text: str) -> None:
        """Trust the URLs in `text`. It is parsed lazily: most runs never check a URL, and a history can be long."""
        self._texts.append(text)

    def add_result(self, tool_name: str, output: Json) -> None:
        """Trust the URLs in a step's `output`, if its tool returns trusted URLs."""
        if output and get_capabilities(tool_name).returns_trusted_urls and isinstance(output.get("result"), list):
            self._result_urls.update(_normalize_url(item["url"]) for item in output["result"])

    def __contains__(self, url: str) -> bool:
        url = _normalize_url(url)
        words = (word for text in self._texts if url in text for word in set(WORD_BOUNDARY.split(text)))
        return url in self._result_urls or any(url in _list_url_candidates(word) for word in words if url in word)
