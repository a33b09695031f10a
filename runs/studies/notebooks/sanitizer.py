"""Sanitize a notebook's HTML output. It runs in a child process, because deep nesting takes quadratic time."""

import nh3

ALLOWED_TAGS = "table thead tbody tfoot tr th td caption p br b i em strong code pre ul ol li sub sup h3 h4 div span"
_cleaner = nh3.Cleaner(
    tags=set(ALLOWED_TAGS.split()), attributes={"*": set(), **{tag: {"colspan", "rowspan"} for tag in ("th", "td")}}
)


def sanitize_html(html: str) -> str:
    return _cleaner.clean(html)
