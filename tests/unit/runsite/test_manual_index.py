"""The Docs page and the README list every page of the manual, in the same order."""

import re
from pathlib import Path

from runsite.lib.manual import load_pages
from runsite.views.manual import PAGE_ORDER

README = Path(__file__).parents[3] / "README.md"


def test_docs_page_lists_every_page():
    assert sorted(f"{name}.md" for name in PAGE_ORDER) == sorted(load_pages())


def test_docs_page_follows_readme_order():
    indexed_pages = re.findall(r"(?m)^\| \[[^]]*\]\(docs/(\w+)\.md", README.read_text())
    assert ["tutorial", *indexed_pages] == PAGE_ORDER
