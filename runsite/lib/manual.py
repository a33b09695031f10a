"""Full-text search of the docs. It needs no server and no model."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache

from runsite.lib.data_directory import get_asset_directory

STOP_WORDS = set(
    "a an and are can do does for how i in is it me my of on or the to what when where which why with you".split()
)
MAX_QUERY_LENGTH = 300
PARAGRAPH_SEPARATOR = re.compile(r"\n\n|\n(?=[|-] )")  # Table rows and list items count as paragraphs.
CODE_BLOCK_OR_HEADING = re.compile(r"(?ms)^```.*?^```|^#+ ([^\n]+)")


@dataclass(frozen=True)
class Section:
    """The text under one heading. `page` is the file name, and `title` is the page's first heading."""

    page: str
    line: int
    title: str
    heading: str
    text: str

    @property
    def breadcrumb(self) -> str:
        return self.title if self.heading == self.title else f"{self.title} › {self.heading}"


@cache
def load_pages() -> dict[str, str]:
    """Return the Markdown of each page, by file name."""
    return {path.name: path.read_text("utf-8") for path in sorted(get_asset_directory("docs").glob("*.md"))}


def _split_sections(page: str, text: str) -> Iterator[Section]:
    headings = [match for match in CODE_BLOCK_OR_HEADING.finditer(text) if match[1]]
    ends = [*(heading.start() for heading in headings[1:]), len(text)]
    for heading, end in zip(headings, ends, strict=True):
        body = text[heading.end() : end].strip()
        if body:
            line = text.count("\n", 0, heading.start()) + 1
            yield Section(page, line, title=headings[0][1], heading=heading[1], text=body)


def search_manual(query: str, limit: int = 5) -> list[Section]:
    """Rank sections by their best paragraph, so that a long section is not penalized."""
    terms = set(re.findall(r"[^\W_]+", query[:MAX_QUERY_LENGTH].lower())) - STOP_WORDS
    match_expression = " OR ".join(f'"{term}"' for term in terms) or '""'
    sections = [section for page, text in load_pages().items() for section in _split_sections(page, text)]
    paragraphs = (
        (index, section.title, section.heading, paragraph)
        for index, section in enumerate(sections)
        for paragraph in PARAGRAPH_SEPARATOR.split(section.text)
    )
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(
            "CREATE VIRTUAL TABLE manual USING fts5(section UNINDEXED, title, heading, text, tokenize=porter)"
        )
        database.executemany("INSERT INTO manual VALUES (?, ?, ?, ?)", paragraphs)
        rows = database.execute(
            "SELECT section FROM manual WHERE manual MATCH ? ORDER BY bm25(manual, 0, 1, 3, 1)", [match_expression]
        )
        return [sections[index] for (index,) in dict.fromkeys(rows)][:limit]
