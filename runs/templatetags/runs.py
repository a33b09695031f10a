"""Filters and tags that every template has, as a built-in library."""

import json
import re
from datetime import datetime
from functools import cache, lru_cache
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.timesince import timesince

from runs.consumers.page import render_marker
from runs.consumers.subscriptions import render_roles_marker, render_sidebar, render_visibility_marker
from runs.models import Artifact, Run
from runs.presenters.tool_rules import build_tool_rules_context
from runs.services.control import describe_repeated_calls
from runs.services.history import expand_step_input
from runs.services.kinds import get_kind
from runsite.lib import markdown
from runsite.lib.formatting import (
    format_clock,
    format_cost,
    format_count,
    format_duration,
    format_number,
    format_usd,
    replace_control_characters,
    truncate_line,
)
from runsite.lib.secrets import mask_credentials

MARKDOWN_LINK_PATTERN = re.compile(r"\][(:]")
LINKABLE_ORIGINS = [Artifact.Origin.UPLOAD, Artifact.Origin.MADE, Artifact.Origin.CONTEXT]

register = template.Library()
register.filter("describe_repeated_calls", describe_repeated_calls)
register.filter("expand_step_input", expand_step_input)
register.filter("format_clock", format_clock)
register.filter("format_count", format_count)
register.filter("format_duration", format_duration)
register.filter("format_number", format_number)
register.filter("format_usd", format_usd)
register.filter("mask_credentials", mask_credentials)
register.filter("replace_controls", replace_control_characters)
register.filter("run_kind", get_kind)
register.simple_tag(format_cost, name="format_cost")
register.simple_tag(render_marker, name="subscribe")
register.simple_tag(render_roles_marker, name="subscribe_to_roles")
register.simple_tag(render_visibility_marker, name="subscribe_to_visibility")
register.simple_tag(render_sidebar, name="runs_sidebar")
register.inclusion_tag("runs/_tool_rules.html", name="tool_rules")(build_tool_rules_context)


@register.filter("markdown")
def render_markdown(text: str, run: Run | None = None) -> SafeString:
    """With `run`, links and images in `text` may name its files."""
    if run is None or not MARKDOWN_LINK_PATTERN.search(text):
        return markdown.render_markdown(text)
    artifacts = run.artifacts.filter(origin__in=LINKABLE_ORIGINS).order_by("name", "-pk").distinct("name")
    links = tuple(markdown.FileLink(file.name, file.get_absolute_url(), file.is_image) for file in artifacts)
    return markdown.render_markdown(text, links)


@register.filter
def render_answer(text: str, run: Run) -> SafeString:
    """Render `text` as Markdown, or as JSON if it is a workflow's result in that format."""
    if get_kind(run.kind).has_nodes and text.startswith(("{\n", "[\n")):
        return _render_json_text(text)
    return render_markdown(text, run)


@register.filter
def render_json(value: Any) -> SafeString:
    """Render `value` as an indented and highlighted block, with credentials masked."""
    return _render_json_text(json.dumps(mask_credentials(value), indent=2, ensure_ascii=False))


def _render_json_text(text: str) -> SafeString:
    highlighted = markdown.render_highlighted_code(replace_control_characters(text), "json")
    return format_html('<pre class="json" tabindex="0">{}</pre>', highlighted)


@register.filter
def format_json_line(value: Any, max_length: int = 200) -> str:
    return truncate_line(replace_control_characters(json.dumps(value, ensure_ascii=False)), max_length)


@register.filter
def format_age(iso_timestamp: str) -> str:
    return timesince(datetime.fromisoformat(iso_timestamp), depth=1)


@register.filter
def format_time_left(deadline: datetime) -> str:
    """More than 90 seconds are rounded to minutes."""
    seconds = max((deadline - timezone.now()).total_seconds(), 1)
    return format_duration(round(seconds / 60) * 60 if seconds > 90 else round(seconds))


@register.simple_tag(name="icon")
@cache
def render_icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>', name)


@register.simple_tag(name="status_badge")
@lru_cache(maxsize=256)
def render_status_badge(status: str, label: str = "", icon_only: bool = False) -> SafeString:
    """Render an icon and a label. With `icon_only`, the label is only for screen readers and the tooltip."""
    html = '<span class="status {0}" title="{1}">{2}<span{3}>{1}</span></span>'
    label_attributes = SafeString(' class="visually-hidden"' if icon_only else "")
    return format_html(html, status, label or status.capitalize(), render_icon(status), label_attributes)
