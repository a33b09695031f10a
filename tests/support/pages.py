"""Helpers for tests of HTML pages."""

import difflib
import re

SNAPSHOT_SCRIPT = """() => {
    const copy = document.querySelector("#scroller").cloneNode(true);
    copy.querySelectorAll("time, .stream > *").forEach((element) => element.remove());
    copy.querySelectorAll("[open]").forEach((element) => element.removeAttribute("open"));
    copy.querySelectorAll("[class]").forEach((element) => element.classList.remove("htmx-added", "htmx-request"));
    copy.querySelectorAll("[class='']").forEach((element) => element.removeAttribute("class"));
    copy.querySelectorAll("[name=csrfmiddlewaretoken]").forEach((element) => element.remove());
    return copy.innerHTML + document.querySelector("#send")?.outerHTML;
}"""


def take_snapshot(page):
    """Return the page's normalized HTML, with one tag in each item."""
    html = page.evaluate(SNAPSHOT_SCRIPT)
    return re.sub(r"\s*(<|>)\s*", r"\1", html).split("<")


def assert_matches_reloaded_page(page):
    """Compare `page` with a new load of its URL, ignoring timestamps, streaming text and expanded elements."""
    reloaded_page = page.context.new_page()
    reloaded_page.goto(page.url)
    live_snapshot = take_snapshot(page)
    reloaded_snapshot = take_snapshot(reloaded_page)
    reloaded_page.close()
    assert live_snapshot == reloaded_snapshot, "\n".join(difflib.unified_diff(live_snapshot, reloaded_snapshot))


def expand_braces(pattern):
    """Expand `a{b,c}` to `["ab", "ac"]`, as a shell does."""
    match = re.search("{([^{}]*)}", pattern)
    if not match:
        return [pattern]
    prefix = pattern[: match.start()]
    suffix = pattern[match.end() :]
    return [path for option in match[1].split(",") for path in expand_braces(prefix + option + suffix)]
