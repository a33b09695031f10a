"""Markdown rendering, JSON sanitizing and credential masking."""

import re
from html.parser import HTMLParser

import orjson
from hypothesis import given
from hypothesis import strategies as st

from runsite.lib import markdown
from runsite.lib.json_values import sanitize_json
from runsite.lib.secrets import mask_credentials


def test_markdown_renders_tables_lists_headings_links_and_highlighted_code():
    html = markdown.render_markdown(
        "# T\n\n- a\n\n[x](https://example.com)\n\n| a |\n|--:|\n| 1 |\n\n```python\nimport os\n```"
    )
    for fragment in (
        "<h1>T",
        "<li>a",
        'href="https://example.com"',
        '<td class="right">1',
        'class="t-kn"',
        'class="copy"',
    ):
        assert fragment in html


def test_urls_become_links_and_bare_filenames_do_not():
    html = markdown.render_markdown("https://example.com/a, README.md, [it](out.csv)")
    assert re.findall('href="(.*?)"', html) == ["https://example.com/a"]


MARKDOWN_FRAGMENTS = [
    "<b>",
    "</div>",
    "![a](//b)",
    "[a](javascript:b)",
    "<http://a>",
    "```",
    "\n",
    "\n\n",
    "- ",
    "| a |",
    "|-|",
    "a",
]
documents = st.lists(
    st.sampled_from([*MARKDOWN_FRAGMENTS, "1. ", "# ", "> ", "    ", '"', "`", "\r\n", "==="]), max_size=30
).map("".join)


@given(documents)
def test_markdown_emits_only_allowed_tags(text):
    class TagChecker(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag in markdown.ALLOWED_TAGS.split()
            assert not dict(attributes).get("href", "").startswith("javascript")

    TagChecker().feed(markdown.render_markdown(text))


@given(documents, st.integers(0, 100))
def test_incremental_rendering_equals_full_rendering(text, received_length):
    settled, _ = markdown.split_settled(text[:received_length])
    incremental_html = markdown.render_markdown(settled) + markdown.render_markdown(text[len(settled) :])
    assert incremental_html == markdown.render_markdown(text)


arbitrary_values = st.recursive(
    st.text(st.characters(exclude_categories=()))
    | st.binary()
    | st.floats()
    | st.integers()
    | st.decimals(allow_nan=False),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=10,
)


@given(arbitrary_values)
def test_any_value_is_sanitized_to_json_that_postgres_accepts(value):
    stored = sanitize_json(value)
    assert orjson.loads(orjson.dumps(stored)) == stored
    assert "\\x00" not in repr(stored).replace("\\\\", "")


def test_credential_patterns_are_masked_and_ordinary_words_are_not():
    secrets = ["sk-ant-" + "a" * 30, "ghp_" + "B" * 36, "AKIA" + "C" * 16]
    assert mask_credentials({"found": [f"key {secret}." for secret in secrets]}) == {"found": ["key ***."] * 3}
    assert mask_credentials("a risk-assessment-of-the-whole-quarter") == "a risk-assessment-of-the-whole-quarter"
