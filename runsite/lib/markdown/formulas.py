"""LaTeX formulas in Markdown, typeset as MathML. Dollar signs in prices and shell variables stay text."""

import html
import re
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath.index import math_inline_dollar

MAX_FORMULA_LENGTH = 5000
MAX_FORMULA_LINES = 200
MATHML_TAGS = (
    "math mrow mi mn mo mtext mspace mstyle mpadded mphantom menclose mfrac msqrt mroot msub msup msubsup "
    "munder mover munderover mtable mtr mtd"
).split()
# No colours, links, font sizes or offsets: a formula must not hide text or cover the page around it.
MATHML_ATTRIBUTES = set(
    "display alttext displaystyle mathvariant stretchy fence form accent accentunder largeop movablelimits "
    "minsize maxsize linethickness columnalign notation width".split()
)
SHORT_LENGTH = re.compile(r"\d(\.\d+)?(em|ex|pt|px)?")
LENGTH_ATTRIBUTES = ("width", "minsize", "maxsize", "linethickness")
CLOSING_DELIMITERS = {"$$": "$$", r"\[": r"\]", r"\(": r"\)"}

TEX_SYNTAX = re.compile(r"\\[a-zA-Z{]|\^|^_|_\{")
OPERATOR = re.compile(r"[=+<>*_]")
PROSE_WORD = re.compile(r"[^\W\d_]{2}")
# What lies between two unrelated dollar signs starts or ends in the middle of a phrase.
BROKEN_EDGE = re.compile(r"""^[)\],;:/*?!"'”’，。、；：）]|[(\[,;:/*=~+\-–—"“，。、；：（]$""")
CELL_SEPARATOR = re.compile(r"(?<!\\)\|")
CELL_FORMULA = re.compile(r"(?<!\\)\$([^\s$](?:[^$]{0,500}[^\s$\\])?)\$")

_match_dollars = math_inline_dollar(allow_space=True, allow_digits=True, allow_double=True)


def _is_single_dollar_formula(content: str, before: str, after: str) -> bool:
    if after[:1].isdigit() or "\n" in content or content[0].isspace() != content[-1].isspace():
        return False
    if TEX_SYNTAX.search(content):
        return True
    if content[0].isspace():
        return bool(re.fullmatch(r" ([a-zA-Z]|[a-zA-Z].*=.*\S) ", content))
    if re.match(r"[A-Za-z0-9]", before) or re.match(r"(?!(th|st|s)\b)[A-Za-z{(]", after):
        return False  # US$5 or $HOME$PATH, but not $n$th.
    is_price_and_prose = content[0].isdigit() and PROSE_WORD.search(content) and not OPERATOR.search(content)
    return not BROKEN_EDGE.search(content) and not (is_price_and_prose and " " in content)


def _is_formula(delimiter: str, content: str) -> bool:
    """`$$` is also a price rating, and Markdown escapes literal brackets, as in `\\[1\\]`."""
    if not content.strip() or "`" in content or len(content) > MAX_FORMULA_LENGTH:
        return False
    if TEX_SYNTAX.search(content):
        return True
    if delimiter == "$$" and BROKEN_EDGE.search(content.strip()):
        return False
    if OPERATOR.search(content):
        return True
    if delimiter == r"\[":
        return content[0].isspace() and not PROSE_WORD.search(content)
    return not (PROSE_WORD.search(content) and " " in content)


def _find_dollar_formula(state: StateInline) -> tuple[str, int] | None:
    """Return the opening delimiter, and the index after the closing one."""
    start = state.pos
    if not _match_dollars(state, True):
        return None
    end = state.pos
    state.pos = start
    before = state.src[start - 1 : start]
    after = state.src[end : end + 3]
    if end > state.posMax or before == "$" or after.startswith("$"):
        return None
    if state.src.startswith("$$", start):
        content = state.src[start + 2 : end - 2]
        return ("$$", end) if not content.startswith("$") and _is_formula("$$", content) else None
    content = state.src[start + 1 : end - 1]
    return ("$", end) if "`" not in content and _is_single_dollar_formula(content, before, after) else None


def _find_bracket_formula(state: StateInline) -> tuple[str, int] | None:
    delimiter = state.src[state.pos : state.pos + 2]
    if delimiter not in (r"\(", r"\["):
        return None
    start = state.pos + 2
    end = state.src.find(CLOSING_DELIMITERS[delimiter], start, min(state.posMax, start + MAX_FORMULA_LENGTH))
    return (delimiter, end + 2) if end >= 0 and _is_formula(delimiter, state.src[start:end]) else None


def _parse_inline_formula(state: StateInline, silent: bool) -> bool:
    match = _find_dollar_formula(state) or _find_bracket_formula(state)
    if match is None:
        return False
    delimiter, end = match
    if not silent:
        token = state.push("formula", "math", 0)
        token.markup = delimiter
        token.content = state.src[state.pos + len(delimiter) : end - len(delimiter)]
    state.pos = end
    return True


def _parse_block_formula(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Unlike an inline formula, this may have lines that look like Markdown, such as `- x` or `=`."""
    start = state.bMarks[start_line] + state.tShift[start_line]
    delimiter = state.src[start : start + 2]
    if delimiter not in ("$$", r"\[") or state.is_code_block(start_line):
        return False
    closing_delimiter = CLOSING_DELIMITERS[delimiter]
    lines: list[str] = []
    for line in range(start_line, min(end_line, start_line + MAX_FORMULA_LINES)):
        if state.isEmpty(line):
            return False
        line_start = start + 2 if line == start_line else state.bMarks[line] + state.tShift[line]
        content, closed, trailing_text = state.src[line_start : state.eMarks[line]].partition(closing_delimiter)
        lines.append(content)
        if closed:
            break
    else:
        return False
    if trailing_text.strip() or not _is_formula(delimiter, "\n".join(lines)):
        return False
    if not silent:
        token = state.push("formula", "math", 0)
        token.markup = delimiter
        token.content = "\n".join(lines)
        token.map = [start_line, line + 1]
        state.line = line + 1
    return True


def _normalize_latex(latex: str) -> str:
    """Rewrite what latex2mathml would drop or misplace."""
    latex = re.sub(r"(?<!\\)%", r"\\%", latex)  # A percentage, which LaTeX would take for a comment.
    latex = re.sub(r"\\(begin|end)\{(aligned|split)\}", r"\\\1{align*}", latex)
    latex = re.sub(r"\\(begin|end)\{(gathered|gather\*?)\}", r"\\\1{matrix}", latex)
    if r"\\" in latex and r"\begin" not in latex and r"\substack" not in latex:
        return rf"\begin{{align*}}{latex}\end{{align*}}"
    return latex


def _serialize_element(element: Element) -> str:
    """latex2mathml's own serializer leaves `<` unescaped. Its text nodes hold character references."""
    attributes = "".join(
        f' {name}="{html.escape(value)}"'
        for name, value in element.attrib.items()
        if name in MATHML_ATTRIBUTES and (name not in LENGTH_ATTRIBUTES or SHORT_LENGTH.fullmatch(value))
    )
    text = re.sub(r"&#x[0-9A-Fa-f]+;", lambda reference: html.unescape(reference[0]), element.text or "")
    children = "".join(map(_serialize_element, element))
    return f"<{element.tag}{attributes}>{html.escape(text)}{children}</{element.tag}>"


def render_formula(latex: str, *, is_display: bool) -> str:
    try:
        element = convert_to_element(_normalize_latex(latex), display="block" if is_display else "inline")
        element.set("alttext", latex.strip())
        return _serialize_element(element)
    except Exception:  # latex2mathml's errors share no base class, and it also raises built-in ones.
        return f"<code>{html.escape(latex.strip())}</code>"


def _render_token(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    return render_formula(tokens[index].content, is_display=tokens[index].markup in ("$$", r"\["))


def _escape_pipes(match: re.Match[str]) -> str:
    before = match.string[match.start() - 1 : match.start()]
    after = match.string[match.end() : match.end() + 3]
    is_formula = _is_single_dollar_formula(match[1], before, after)
    return CELL_SEPARATOR.sub(r"\\|", match[0]) if is_formula else match[0]


def _count_cells(row: str) -> int:
    return len(CELL_SEPARATOR.split(row.strip().removeprefix("|").removesuffix("|")))


def _protect_table_formulas(state: StateCore) -> None:
    """Escape `|` in the formulas of a row with too many cells, whose last cells the table would otherwise drop."""
    if "$" not in state.src or "|" not in state.src:
        return
    lines = state.src.split("\n")
    column_count = 0
    is_in_fence = False
    for index, line in enumerate(lines):
        is_in_fence ^= line.lstrip().startswith(("```", "~~~"))
        if is_in_fence or "|" not in line:
            column_count = 0
        elif not line.strip("|-: ") and "-" in line:
            column_count = _count_cells(line)
        elif column_count and _count_cells(line) > column_count:
            lines[index] = CELL_FORMULA.sub(_escape_pipes, line)
    state.src = "\n".join(lines)


def add_formula_rules(parser: MarkdownIt) -> None:
    parser.core.ruler.before("block", "table_formulas", _protect_table_formulas)
    parser.inline.ruler.before("escape", "formula", _parse_inline_formula)
    parser.block.ruler.before("table", "formula", _parse_block_formula, {"alt": ["paragraph"]})
    parser.add_render_rule("formula", _render_token)
