"""Markdown rendering for all pages. Raw HTML stays text, and only a run's own files load as images.

Parsing and highlighting run in `runsite.lib.process_pool`. Text that exceeds its limits is shown unformatted.
"""

from html import escape

from django.utils.safestring import SafeString, mark_safe

from runsite.lib import process_pool
from runsite.lib.markdown.renderer import (
    ALLOWED_TAGS,
    MAX_HIGHLIGHTED_LENGTH,
    FileLink,
    highlight_code,
    render_html,
    render_plain,
)
from runsite.lib.markdown.streaming import split_settled

__all__ = ["ALLOWED_TAGS", "FileLink", "render_highlighted_code", "render_markdown", "split_settled"]


def render_markdown(text: str, files: tuple[FileLink, ...] = ()) -> SafeString:
    """Links and images in `text` may name any of `files`."""
    try:
        return mark_safe(process_pool.compute(render_html, str(text), files))
    except process_pool.ComputationError:
        return mark_safe(render_plain(text))


def render_highlighted_code(code: str, language: str) -> SafeString:
    if len(code) > MAX_HIGHLIGHTED_LENGTH:
        return mark_safe(escape(code))
    try:
        return mark_safe(process_pool.compute(highlight_code, code, language))
    except process_pool.ComputationError:
        return mark_safe(escape(code))
