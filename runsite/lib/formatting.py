"""Formatting of text, counts, amounts and durations, shared by pages and the terminal client."""

import json
import re
from decimal import Decimal

# Control characters map to their Unicode pictures. Direction overrides, which can disguise text, map to U+FFFD.
CONTROL_CHARACTER_REPLACEMENTS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"}
CONTROL_CHARACTER_REPLACEMENTS |= dict.fromkeys([*range(0x7F, 0xA0), 0x202D, 0x202E], 0xFFFD)
SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400}
DURATION_PART = r"(\d{1,9}(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?) ?"
RUN_REF_PATTERN = r"[A-Za-z0-9_-]+/[0-9]{8}-[0-9]{4}-[0-9a-f]{4}"


def replace_control_characters(text: str) -> str:
    return text.translate(CONTROL_CHARACTER_REPLACEMENTS)


def truncate_line(text: str, width: int = 160) -> str:
    """Collapse whitespace and truncate to `width` characters. Only a bounded prefix of `text` is read."""
    max_read_length = width * 8
    line = " ".join(text[:max_read_length].split())
    if len(line) <= width and len(text) <= max_read_length:
        return line
    return f"{line[: width - 1]}…"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_usd(amount: Decimal) -> str:
    """Use four decimal places, and more if a nonzero `amount` would otherwise round to zero."""
    decimal_places = 4
    if amount and abs(amount) < Decimal("0.0001"):
        decimal_places = min(1 - amount.adjusted(), 10)
    sign = "-" if amount < 0 else ""
    return f"{sign}${abs(amount):,.{decimal_places}f}"


def format_cost(known_usd: Decimal, unpriced_calls: int, assumed_usd: Decimal = Decimal(0)) -> str:
    """Format a cost. `assumed_usd` is what was charged for calls without cost data."""
    note = f"+{format_count(unpriced_calls, 'call')} without cost data" if unpriced_calls else ""
    if assumed_usd:
        note += f" ({format_usd(assumed_usd)} assumed)"
    if note and not known_usd:
        return note
    return f"{format_usd(known_usd)} {note}".strip()


def format_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{round(seconds, 1):g} s"
    minutes, remaining_seconds = divmod(round(seconds), 60)
    parts = ((minutes // 60, "h"), (minutes % 60, "min"), (remaining_seconds, "s"))
    return " ".join(f"{count} {unit}" for count, unit in parts if count)


def format_clock(seconds: float) -> str:
    """Format as M:SS, or H:MM:SS from one hour."""
    minutes, remaining_seconds = divmod(int(seconds), 60)
    if minutes < 60:
        return f"{minutes}:{remaining_seconds:02}"
    return f"{minutes // 60}:{minutes % 60:02}:{remaining_seconds:02}"


def parse_duration(value: object) -> float:
    """Convert a number of seconds, or text such as `1h 30m`, to seconds."""
    text = str(value).lower()
    if re.fullmatch(f"(?:{DURATION_PART})+", text):
        return sum(float(amount) * SECONDS_PER_UNIT[unit[0]] for amount, unit in re.findall(DURATION_PART, text))
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise ValueError("Write a time as seconds, or like 90s, 30m, 2h or 1d.")
    return float(text)


def format_editable_json(value: object) -> str:
    """Format unmasked JSON with non-printable characters escaped, so that reviewers see exactly what they approve."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)


def format_number(value: float, digits: int = 6) -> str:
    """Format an int in full, and a float to `digits` significant digits. Adding 0.0 normalizes -0.0."""
    return f"{value:,}" if isinstance(value, int) else f"{value + 0.0:,.{digits}g}"
