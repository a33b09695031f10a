"""Diffs of texts and sequences. Nothing here uses Django, because it runs in child processes."""

import re
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher, unified_diff
from itertools import islice

# Matching takes quadratic time at worst, so longer texts are matched by coarser tokens.
MAX_TOKENS = 2000
MAX_MATCHED_LINES = 4000
MAX_DIFF_LINES = 1000
WORD_PATTERN = r"\s+|\S+"
LINE_PATTERN = r"[^\n]*\n|[^\n]+"
LINE_CLASSES = {"+": "added", "-": "removed"}
CONTEXT_LINE_CLASS = "muted"

type Segments = list[tuple[bool, str]]


def compute_answer_diff(left: str, right: str) -> tuple[Segments, Segments]:
    """Split each text into `(differs, text)` segments."""
    left_tokens, right_tokens = _tokenize(left, right)
    left_segments: Segments = []
    right_segments: Segments = []
    opcodes = SequenceMatcher(None, left_tokens, right_tokens).get_opcodes()
    for tag, left_start, left_end, right_start, right_end in opcodes:
        left_text = "".join(left_tokens[left_start:left_end])
        if left_text:
            left_segments.append((tag != "equal", left_text))
        right_text = "".join(right_tokens[right_start:right_end])
        if right_text:
            right_segments.append((tag != "equal", right_text))
    return left_segments, right_segments


def _tokenize(left: str, right: str) -> tuple[list[str], list[str]]:
    """Split both texts into words, or else lines, or else not at all: the finest that is within `MAX_TOKENS`."""
    for pattern in (WORD_PATTERN, LINE_PATTERN):
        left_tokens = re.findall(pattern, left)
        right_tokens = re.findall(pattern, right)
        if max(len(left_tokens), len(right_tokens)) <= MAX_TOKENS:
            return left_tokens, right_tokens
    return [left], [right]


def compute_file_diff(before: str, after: str) -> list[tuple[str, str]]:
    """Return `(css_class, line)` pairs. In a long file, everything from the first to the last change is one hunk."""
    old_lines = before.splitlines()
    new_lines = after.splitlines()
    if max(len(old_lines), len(new_lines)) <= MAX_MATCHED_LINES:
        diff: Iterator[str] = islice(unified_diff(old_lines, new_lines, lineterm=""), 2, None)  # Skip the file header.
    else:
        diff = _generate_single_hunk(old_lines, new_lines)
    rows = [(LINE_CLASSES.get(line[:1], CONTEXT_LINE_CLASS), line) for line in islice(diff, MAX_DIFF_LINES + 1)]
    if len(rows) > MAX_DIFF_LINES:
        rows[-1] = (CONTEXT_LINE_CLASS, "The rest is left out.")
    return rows


def _count_common_prefix(old_lines: list[str], new_lines: list[str]) -> int:
    for index, (old_line, new_line) in enumerate(zip(old_lines, new_lines, strict=False)):
        if old_line != new_line:
            return index
    return min(len(old_lines), len(new_lines))


def _generate_single_hunk(old_lines: list[str], new_lines: list[str]) -> Iterator[str]:
    prefix_length = _count_common_prefix(old_lines, new_lines)
    suffix_length = _count_common_prefix(old_lines[prefix_length:][::-1], new_lines[prefix_length:][::-1])
    yield f"@@ from line {prefix_length + 1} @@"
    for sign, lines in (("-", old_lines), ("+", new_lines)):
        yield from (sign + line for line in lines[prefix_length : len(lines) - suffix_length])


def compute_opcodes(left: Sequence[Hashable], right: Sequence[Hashable]) -> Sequence[tuple[str, int, int, int, int]]:
    return SequenceMatcher(None, left, right, autojunk=False).get_opcodes()
