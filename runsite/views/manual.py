"""The Docs page, which shows and searches the manual."""

import re

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from runsite.lib import manual

# The order of the README's index: tutorial, how-to guides, reference, architecture.
PAGE_ORDER = """
    tutorial running models agents python_agents workflows studies approvals chat evals terminal search
    notifications budgets team deploying operations queues concepts runs commands api settings web_ui tools
    file_formats sandbox reports architecture contributing faults performance
""".split()


def _rewrite_links(text: str) -> str:
    """Point relative links to other Markdown pages at this view."""
    return re.sub(r"\]\((\w+\.md)(#[\w-]*)?\)", r"](/docs/?page=\1)", text)


@require_GET
def show_manual(request: HttpRequest) -> HttpResponse:
    query = request.GET.get("q", "")[: manual.MAX_QUERY_LENGTH]
    pages = manual.load_pages()
    sections = manual.search_manual(query) if query else []
    context = {
        "query": query,
        "results": [(section, _rewrite_links(section.text)) for section in sections],
        "page": _rewrite_links(pages.get(request.GET.get("page", ""), "")),
        "titles": {f"{name}.md": pages[f"{name}.md"].partition("\n")[0].lstrip("# ") for name in PAGE_ORDER},
    }
    return render(request, "docs.html", context)
