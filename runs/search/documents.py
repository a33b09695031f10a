"""The searchable texts of a run. Both the index and the excerpts are built from these."""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

from django.db.models import QuerySet
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from runs.models import Note, Run, SearchEntry, Stage, Step
from runs.presenters.timeline import Card
from runs.search import tokenizer
from runsite.lib.formatting import replace_control_characters
from runsite.lib.json_values import Json
from runsite.lib.secrets import mask_credentials

Part = SearchEntry.Part
MAX_TEXT_LENGTH = 100_000
EXCERPT_PREFIX_LENGTH = 60
EXCERPT_SUFFIX_LENGTH = 200
MAX_TSVECTOR_BYTES = 2**20 - 1


def build_tsvector(text: str, card_text: str = "") -> str:
    """The lexemes of `card_text` get the weight A. No lexeme has a quote or a backslash."""
    weights = dict.fromkeys(tokenizer.extract_lexemes(card_text), "A")
    for lexeme in tokenizer.extract_lexemes(text):
        weights.setdefault(lexeme, "")
    entries, byte_count = [], 0
    for lexeme, weight in weights.items():
        length = len(lexeme.encode())
        byte_count += length + length % 2 + 4  # Postgres aligns it, and adds a count and one position.
        if byte_count > MAX_TSVECTOR_BYTES:  # Postgres would refuse the whole entry.
            break
        entries.append(f"'{lexeme}':1{weight}")
    return " ".join(entries)


def build_tsquery(terms: Collection[str], weight: str = "") -> str:
    """A tsquery that requires every term."""
    groups = {
        " | ".join(f"'{lexeme}':{'*' if is_prefix else ''}{weight}".rstrip(":") for lexeme, is_prefix in group)
        for term in terms
        for group in tokenizer.get_query_lexemes(term)
    }
    return " & ".join(f"({group})" for group in sorted(groups))


def _iterate_scalars(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        value = [part for pair in value.items() for part in pair]
    if isinstance(value, list):
        for item in value:
            yield from _iterate_scalars(item)
    elif value is not None:
        yield str(value)


def get_step_text(step: Step) -> tuple[str, str]:
    """Return the step's `Part` and its text. The arguments that a model chose are indexed with the tool call."""
    output = step.output or {}
    if step.kind == Step.Kind.TOOL:
        values = [step.name, step.input, output.get("result"), output.get("error")]
        part = Part.STEP
    else:
        parts = output.get("parts", ())
        values = [output.get("error"), *(piece.get("text") for piece in parts)]
        part = Part.REPLY if parts and all("text" in piece for piece in parts) else Part.STEP
    return part, prepare_text(" ".join(_iterate_scalars(values)))


def get_card_text(step: Step) -> str:
    """Return the text that users without access to full steps see of `step`."""
    if step.kind == Step.Kind.TOOL:
        card = Card(step, None, None)
        return f"{step.name} {card.arguments} {card.result}" if step.card else ""
    return Card(step, step, None).plan if step.output and "parts" in step.output else ""


def prepare_text(text: str) -> str:
    """Truncate and mask `text`. The index has no credentials, so search cannot confirm a guessed key."""
    return mask_credentials(text[:MAX_TEXT_LENGTH])


def load_run_texts(run: Run, part: str, numbers: Collection[int] | None = None) -> dict[int, str]:
    """Return the run's texts of that `part`, by `SearchEntry.number`."""
    if part == Part.GOAL:
        return {0: run.goal}
    if part == Part.ANSWER:
        earlier = run.earlier_attempts.values_list("number", "answer", "reason") if run.attempt > 1 else ()
        return {
            number: f"{answer} {reason}".strip()
            for number, answer, reason in (*earlier, (run.attempt, run.answer, run.reason))
        }
    rows = select_text_rows(part).filter(run=run)
    return dict(rows if numbers is None else rows.filter(pk__in=numbers))


def select_text_rows(part: str) -> QuerySet[Any, tuple[int, str]]:
    """Return the ids and texts of all users' notes, or of all delegations' reports."""
    if part == Part.NOTE:
        return Note.objects.exclude(user=None).values_list("pk", "text")
    return Stage.objects.exclude_roots().exclude(answer="").values_list("pk", "answer")


def build_excerpt(text: str, terms: Collection[str]) -> list[tuple[str, bool]]:
    """Return the text around the first match, as segments that each say whether they match."""
    text = " ".join(text.split())
    spans = tokenizer.find_spans(text, terms) if terms else iter(())
    first_span = next(spans, None)
    offset = start = max(first_span[0] - EXCERPT_PREFIX_LENGTH, 0) if first_span else 0
    end = start + EXCERPT_PREFIX_LENGTH + EXCERPT_SUFFIX_LENGTH
    pieces = [("…" if start else "", False)]
    for span_start, span_end in chain([first_span], spans) if first_span else ():
        if span_start >= end:
            break
        if span_end > offset:
            pieces += [(text[offset:span_start], False), (text[max(offset, span_start) : min(span_end, end)], True)]
            offset = span_end
    ellipsis = "…" if end < len(text) else ""
    pieces.append((text[offset:end] + ellipsis, False))
    return [piece for piece in pieces if piece[0]]


def highlight_terms(pieces: list[tuple[str, bool]]) -> SafeString:
    tags = {True: (SafeString("<mark>"), SafeString("</mark>")), False: ("", "")}
    return format_html_join(
        "", "{1}{0}{2}", ((replace_control_characters(text), *tags[match]) for text, match in pieces)
    )
