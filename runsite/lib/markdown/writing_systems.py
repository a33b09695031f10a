"""What CommonMark lacks for Chinese, Japanese and Korean emphasis, and for right-to-left text."""

import re
import unicodedata
from typing import override

from markdown_it import MarkdownIt
from markdown_it.parser_inline import ParserInline
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline.state_inline import Scanned, StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType

RIGHT_TO_LEFT_CHARACTER = re.compile(
    "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
)
WORD = re.compile(r"[^\W\d_]+")
# Items and cells follow their list or table, so that markers and columns stay on one side.
DIRECTIONAL_TAGS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "blockquote", "table"}


def _is_cjk(character: str) -> bool:
    return bool(character) and unicodedata.east_asian_width(character) in ("W", "F", "H")


class CjkInlineState(StateInline):
    """CommonMark needs a space outside a marker that has punctuation inside it, which these languages do not write."""

    @override
    def scanDelims(self, start: int, canSplitWord: bool) -> Scanned:
        scanned = super().scanDelims(start, canSplitWord)
        end = start + scanned.length
        before = self.src[start - 1 : start]
        after = self.src[end : min(end + 1, self.posMax)]
        if not canSplitWord or not (_is_cjk(before) or _is_cjk(after)):
            return scanned
        return Scanned(can_open=bool(after.strip()), can_close=bool(before.strip()), length=scanned.length)


class CjkInlineParser(ParserInline):
    @override
    def parse(self, src: str, md: MarkdownIt, env: EnvType, tokens: list[Token]) -> list[Token]:
        state = CjkInlineState(src, md, env, tokens)
        self.tokenize(state)
        for rule in self.ruler2.getRules(""):
            rule(state)
        return state.tokens


def _get_word_directions(inline: Token) -> list[bool]:
    """For each word outside code and formulas, whether it is written right to left."""
    text = " ".join(child.content for child in inline.children or () if child.type == "text")
    return [bool(RIGHT_TO_LEFT_CHARACTER.match(word)) for word in WORD.findall(text)]


def set_block_directions(state: StateCore) -> None:
    """A block is right-to-left if its first word is, or most of its words are: many start with a Latin term."""
    if not RIGHT_TO_LEFT_CHARACTER.search(state.src):
        return
    open_blocks: list[tuple[Token, list[bool]]] = []
    for token in state.tokens:
        if token.type == "inline":
            directions = _get_word_directions(token)
            for _, block_directions in open_blocks:
                block_directions.extend(directions)
        elif token.tag in DIRECTIONAL_TAGS and token.nesting == 1:
            open_blocks.append((token, []))
        elif token.tag in DIRECTIONAL_TAGS:
            block, directions = open_blocks.pop()
            if directions and (directions[0] or 2 * sum(directions) > len(directions)):
                block.attrs["dir"] = "rtl"
            elif directions and open_blocks:
                block.attrs["dir"] = "ltr"
