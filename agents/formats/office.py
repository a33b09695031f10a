"""Extracting the text of Word and PowerPoint files. Runs in a child process."""

import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import fromstring

from agents.formats.equations import format_equation, get_local_name
from agents.formats.word_xml import extract_margin_lines, rewrite_word_file
from runsite.lib.errors import InvalidRequestError

MAX_XML_BYTES = 32 * 2**20  # Both libraries hold the whole tree in memory.
WORD_STYLE_MAP = "comment-reference => sup"  # Without it, mammoth leaves comments out.


def extract_to_file(path: Path, name: str, *, is_word: bool) -> Path:
    """Return the path of the document's text, which is cached beside it."""
    output_path = path.with_name(f"{path.name}.text")
    if output_path.exists():
        return output_path
    try:
        with path.open("rb") as file:
            parts = zipfile.ZipFile(file).infolist()
            if sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels"))) > MAX_XML_BYTES:
                raise InvalidRequestError(f"{name} has more than {MAX_XML_BYTES // 2**20} MB of XML. Split it.")
            text = _extract_word_text(file) if is_word else "\n".join(_extract_slide_lines(file))
    except InvalidRequestError:
        raise
    except Exception as error:  # The libraries raise arbitrary exceptions on malformed XML.
        raise InvalidRequestError(f"{name} cannot be read: {type(error).__name__}: {error}") from None
    partial_path = output_path.with_suffix(f".{os.getpid()}")
    partial_path.write_text(text.strip() or "[The document has no text.]", encoding="utf-8", errors="replace")
    return partial_path.replace(output_path)


def _extract_word_text(file: IO[bytes]) -> str:
    import mammoth  # type: ignore[import-untyped]

    without_content = mammoth.images.img_element(lambda image: {})
    converter = _HtmlToText()
    archive = zipfile.ZipFile(file)
    options = {"convert_image": without_content, "style_map": WORD_STYLE_MAP, "include_embedded_style_map": False}
    converter.feed(mammoth.convert_to_html(rewrite_word_file(archive), **options).value)
    converter.close()
    margin_lines = dict.fromkeys(extract_margin_lines(archive))
    return "\n".join(["".join(converter.pieces), *_extract_word_graphic_lines(archive), *margin_lines])


def _extract_word_graphic_lines(archive: zipfile.ZipFile) -> Iterator[str]:
    from pptx.chart.chart import Chart
    from pptx.oxml import parse_xml

    for name in archive.namelist():
        if re.fullmatch(r"word/charts/chart\d*\.xml", name):
            yield from _extract_chart_lines(Chart(parse_xml(archive.read(name)), None))
        elif re.fullmatch(r"word/diagrams/data\d*\.xml", name):
            yield _format_diagram(archive.read(name))


class _HtmlToText(HTMLParser):
    """Renders mammoth's HTML with a line for each paragraph, list item and table row."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._list_numbers: list[int | None] = []  # None for a bulleted list.
        self._cell_spans: list[int] = []
        self._link = ""
        self._has_prefix = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        match tag:
            case "ol" | "ul":
                self._list_numbers.append(0 if tag == "ol" else None)
            case "li":
                number = self._list_numbers[-1]
                if number is not None:
                    number += 1
                    self._list_numbers[-1] = number
                self._start_line("  " * (len(self._list_numbers) - 1) + (f"{number}. " if number else "- "))
            case "h1" | "h2" | "h3" | "h4" | "h5" | "h6":
                self._start_line("#" * int(tag[1]) + " ")
            case "tr":
                self._start_line("|")
            case "td" | "th":
                self._cell_spans.append(min(int(attributes.get("colspan") or 1), 100))
            case "p" | "br" | "dt" if self._cell_spans or not self._has_prefix:
                self._start_line("")
            case "img":
                self.handle_data(f"[Image: {attributes['alt']}]" if attributes.get("alt") else "[Image]")
            case "sup":
                self.handle_data("^")
            case "s":
                self.handle_data("~~")
            case "input":
                self.handle_data("☒" if "checked" in attributes else "☐")
            case "a":
                self._link = attributes.get("href") or ""

    def handle_endtag(self, tag: str) -> None:
        if tag in ("ol", "ul"):
            self._list_numbers.pop()
        elif tag in ("td", "th"):
            self.pieces.append(" |" * self._cell_spans.pop())
            self._has_prefix = False
        elif tag == "s":
            self.pieces.append("~~")
        elif tag == "a" and self._link and not self._link.startswith("#"):
            self.pieces.append(f" ({self._link})")

    def handle_data(self, data: str) -> None:
        self.pieces.append(data.replace("|", "\\|") if self._cell_spans else data)
        self._has_prefix = False

    def _start_line(self, prefix: str) -> None:
        self.pieces.append((" " if self._cell_spans else "\n") + prefix)
        self._has_prefix = bool(prefix)


def _extract_slide_lines(file: IO[bytes]) -> Iterator[str]:
    from pptx.package import Package

    # `pptx.Presentation` refuses slide shows (.ppsx) and templates (.potx), which have the same parts.
    presentation = Package.open(file).presentation_part.presentation
    for number, slide in enumerate(presentation.slides, 1):
        yield f"[Slide {number}, hidden]" if slide.element.get("show") in ("0", "false") else f"[Slide {number}]"
        for ink in slide.element.findall(".//{*}contentPart"):  # python-pptx raises AttributeError on these.
            ink.getparent().remove(ink)
        for alternatives in slide.element.findall(".//{*}AlternateContent"):  # python-pptx skips these shapes.
            parent = alternatives.getparent()
            index = parent.index(alternatives)
            parent[index : index + 1] = alternatives.findall("{*}Choice[1]/*")
        yield from _extract_shape_lines(slide.shapes)
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes is not None and notes.text.strip():
            yield f"Speaker notes: {notes.text}"


def _extract_shape_lines(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _extract_shape_lines(shape.shapes)
        elif shape.has_text_frame:
            lines = map(_format_paragraph, shape.text_frame.paragraphs)
            yield from (line for line in lines if line.strip())
        elif getattr(shape, "has_table", False):
            yield from (_format_row(cell.text for cell in row.cells) for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield from _extract_chart_lines(shape.chart)
        elif diagram_ids := shape.element.xpath(".//*[local-name()='relIds']/@r:dm"):
            yield _format_diagram(shape.part.related_part(diagram_ids[0]).blob)
        elif shape.element.tag.endswith(("}pic", "}graphicFrame")):
            yield f"[Image or diagram: {''.join(shape.element.xpath('.//p:cNvPr/@descr')) or shape.name}]"


def _format_paragraph(paragraph: Any) -> str:
    runs = iter(paragraph.runs)
    pieces = ["  " * paragraph.level]
    for child in paragraph._element:
        match get_local_name(child):
            case "r":
                run = next(runs)
                is_link = child.xpath("a:rPr/a:hlinkClick[@r:id != '' and not(@action)]")
                pieces.append(f"{run.text} ({run.hyperlink.address})" if is_link else run.text)
            case "br":
                pieces.append("\n")
            case "fld" | "m":
                pieces.append(format_equation(child))
    return "".join(pieces)


def _format_diagram(content: bytes) -> str:
    """List the labels of a SmartArt diagram."""
    paragraphs = fromstring(content).findall(".//{*}p")
    labels = ("".join(text.text or "" for text in paragraph.findall(".//{*}t")) for paragraph in paragraphs)
    return f"[Diagram: {'; '.join(filter(None, labels))}]"


def _extract_chart_lines(chart: Any) -> Iterator[str]:
    yield f"[Chart: {chart.chart_title.text_frame.text}]" if chart.has_title else "[Chart]"
    try:
        for plot in chart.plots:
            if len(plot.categories):
                yield _format_row(["", *(" ".join(labels) for labels in plot.categories.flattened_labels)])
            for series in plot.series:
                x_values = series._element.xpath("c:xVal//c:pt/c:v/text()")  # python-pptx exposes only y values.
                if x_values:
                    yield _format_row(["x", *x_values])
                yield _format_row([series.name, *series.values])
    except ValueError, NotImplementedError:
        yield "[Its type of chart cannot be read.]"


def _format_row(cells: Iterable[object]) -> str:
    texts = ("" if cell is None else " ".join(str(cell).split()).replace("|", "\\|") for cell in cells)
    return f"| {' | '.join(texts)} |"
