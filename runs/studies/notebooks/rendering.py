"""Rendering a notebook's cells as HTML that can neither run scripts nor load resources."""

import base64
import re
from contextlib import suppress

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from runs.studies.notebooks.nbformat import Cell, CellOutput, Notebook
from runs.studies.notebooks.sanitizer import sanitize_html
from runsite.lib import markdown, process_pool
from runsite.lib.formatting import replace_control_characters
from runsite.lib.secrets import mask_credentials

MAX_RENDERED_LENGTH = 200_000
ANSI_COLOR_CODE = re.compile(r"\x1b\[[\d;]*m")


def _render_output(output: CellOutput) -> SafeString:
    data = output.data
    # An SVG is only used as the source of an <img>, where browsers run no script and load no resource.
    images = {**data, "image/svg+xml": base64.b64encode(data.get("image/svg+xml", "").encode()).decode()}
    for media_type in ("image/png", "image/jpeg", "image/svg+xml"):
        if content := "".join(images.get(media_type, "").split()):
            return format_html('<img src="data:{};base64,{}" alt="A figure from the notebook">', media_type, content)
    if "text/html" in data:
        with suppress(process_pool.ComputationError):  # The output's plain text is shown instead.
            html = process_pool.compute(sanitize_html, mask_credentials(data["text/html"][:MAX_RENDERED_LENGTH]))
            return format_html('<div class="prose">{}</div>', mark_safe(html))
    if "text/markdown" in data:
        return _render_markdown(data["text/markdown"])
    text = ANSI_COLOR_CODE.sub("", output.traceback_or_text)[:MAX_RENDERED_LENGTH]
    return format_html(
        '<pre class="{}">{}</pre>',
        "error-message" if output.output_type == "error" else "cell-output",
        replace_control_characters(mask_credentials(text)),
    )


def _render_markdown(text: str) -> SafeString:
    return format_html(
        '<div class="prose">{}</div>', markdown.render_markdown(mask_credentials(text[:MAX_RENDERED_LENGTH]))
    )


def _render_cell(cell: Cell) -> SafeString:
    if cell.cell_type == "markdown":
        return _render_markdown(cell.source)
    code = format_html(
        '<pre class="json source">{}</pre>',
        markdown.render_highlighted_code(
            replace_control_characters(mask_credentials(cell.source[:MAX_RENDERED_LENGTH])), "python"
        ),
    )
    return mark_safe(code + "".join(map(_render_output, cell.outputs)))


def render_cells(notebook: Notebook) -> list[SafeString]:
    """The headline is omitted, because the page shows it above the cells."""
    cells = list(notebook.cells)
    for index, cell in enumerate(cells):
        if cell.cell_type == "markdown" and cell.source.strip():
            cells[index] = cell.model_copy(update={"source": cell.source.strip().partition("\n")[2]})
            break
    return [_render_cell(cell) for cell in cells if cell.source.strip()]
