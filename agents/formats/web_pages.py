"""Extracting the readable text of a web page. Runs in a child process."""

from pathlib import Path

import trafilatura


def extract_page_text(path: str, encoding: str) -> str:
    """`encoding` is the charset of the response's header. If it is empty, the page's own declaration is used."""
    content = Path(path).read_bytes()
    html = content.decode(encoding, errors="replace") if encoding else content
    text = trafilatura.extract(html, output_format="markdown", include_links=True, favor_recall=True)
    return text or trafilatura.html2txt(html) or "The page has no readable text."
