"""Markdown to sanitized HTML. Nothing here uses Django, because it runs in child processes."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple
from urllib.parse import unquote

import nh3
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from runsite.lib.formatting import replace_control_characters
from runsite.lib.markdown import formulas, writing_systems

MAX_HIGHLIGHTED_LENGTH = 20_000
COPY_BUTTON_HTML = '<button type="button" class="copy">Copy</button>'
ALLOWED_TAGS = (
    "a p br hr em strong s code pre span div button blockquote ul ol li table thead tbody tr th td h1 h2 h3 h4 h5 h6 "
    f"img {' '.join(formulas.MATHML_TAGS)}"
)
LINE_BREAK_TAG = re.compile(r"<br ?/?>", re.IGNORECASE)
ALLOWED_URLS = {"href": re.compile(r"/|\w+:"), "src": re.compile(r"/artifacts/\d+/$")}


class FileLink(NamedTuple):
    name: str
    url: str
    is_image: bool


def _filter_attribute(tag: str, name: str, value: str) -> str | None:
    """Drop a relative URL that names none of the run's files."""
    return value if name not in ALLOWED_URLS or ALLOWED_URLS[name].match(value) else None


_cleaner = nh3.Cleaner(
    tags=set(ALLOWED_TAGS.split()),
    attributes={
        "*": {"class", "dir"},
        "a": {"href", "title"},
        "img": {"src", "alt", "title"},
        "ol": {"start"},
        "button": {"type"},
        "pre": {"tabindex"},
        "table": {"tabindex"},
        **dict.fromkeys(formulas.MATHML_TAGS, formulas.MATHML_ATTRIBUTES),
    },
    url_schemes={"http", "https", "mailto"},
    attribute_filter=_filter_attribute,
    link_rel="noopener noreferrer nofollow",
)


def highlight_code(code: str, language: str) -> str:
    try:
        lexer = get_lexer_by_name(language if len(code) <= MAX_HIGHLIGHTED_LENGTH else "", stripnl=False)
    except ClassNotFound:
        return escape(code)
    return highlight(code, lexer, HtmlFormatter(nowrap=True, classprefix="t-"))


def _find_file(url: object, env: dict[str, Any]) -> FileLink | None:
    """Models write a file's name bare, or under a directory that they assume, such as `sandbox:/mnt/data/`."""
    path = re.sub(r"^(sandbox|attachment):", "", unquote(str(url)))
    if re.match(r"\w+:|//", path):
        return None
    return env["files"].get(path) or env["files"].get(path.rpartition("/")[2])


def _render_code(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    language = tokens[index].info.strip().partition(" ")[0]
    if language == "math":
        return formulas.render_formula(tokens[index].content, is_display=True)
    code = highlight_code(tokens[index].content, language)
    return f'<div class="code">{COPY_BUTTON_HTML}<pre tabindex="0"><code>{code}</code></pre></div>'


def _render_image(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    token = tokens[index]
    file = _find_file(token.attrs["src"], env)
    if file is None:
        return escape(f"![{token.content}]({token.attrs['src']})")
    label = escape(token.content or file.name)
    return f'<img src="{file.url}" alt="{label}">' if file.is_image else f'<a href="{file.url}">{label}</a>'


def _render_link(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    file = _find_file(tokens[index].attrs["href"], env)
    if file:
        tokens[index].attrs["href"] = file.url
    return renderer.renderToken(tokens, index, options, env)


def _format_tables(state: StateCore) -> None:
    for index, token in enumerate(state.tokens):
        if token.type == "table_open":
            token.attrs["tabindex"] = 0  # So that a keyboard can scroll it.
        elif token.type in ("th_open", "td_open"):
            if "style" in token.attrs:  # The CSP forbids inline styles.
                token.attrs["class"] = str(token.attrs.pop("style")).removeprefix("text-align:")
            cell = state.tokens[index + 1]
            cell.children = [part for child in cell.children or () for part in _split_at_line_breaks(child)]


def _split_at_line_breaks(token: Token) -> list[Token]:
    """A table cell is one line of Markdown, so `<br>` is the only way to break it."""
    if token.type != "text" or "<" not in token.content:
        return [token]
    parts = []
    for line in LINE_BREAK_TAG.split(token.content):
        parts += [Token("text", "", 0, content=line), Token("hardbreak", "br", 0)]
    return parts[:-1]


def create_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True, "linkify": True})
    parser.inline = writing_systems.CjkInlineParser()
    parser.inline.ruler.disable("html_inline")
    parser.enable(["table", "strikethrough", "linkify"])
    assert parser.linkify
    parser.linkify.set({"fuzzy_link": False, "fuzzy_email": False})  # Otherwise README.md is a link.
    parser.use(formulas.add_formula_rules)
    # Before `text_join`, which would merge an escaped `\<br>` into the text around it.
    parser.core.ruler.before("text_join", "tables", _format_tables)
    parser.core.ruler.push("direction", writing_systems.set_block_directions)
    for name in ("fence", "code_block"):
        parser.add_render_rule(name, _render_code)
    parser.add_render_rule("image", _render_image)
    parser.add_render_rule("link_open", _render_link)
    return parser


_parser = create_parser()


def render_html(text: str, files: tuple[FileLink, ...] = ()) -> str:
    return _cleaner.clean(
        _parser.render(replace_control_characters(text), {"files": {file.name: file for file in files}})
    )


def render_plain(text: str) -> str:
    return f'<p class="user-text">{escape(replace_control_characters(text))}</p>'
