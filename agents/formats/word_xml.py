"""Rewriting the parts of a Word file that mammoth would drop or renumber, into elements that it reads."""

import io
import re
from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring
from zipfile import ZipFile

from agents.formats.equations import format_equation, get_local_name
from agents.formats.word_numbering import ListCounter, get_attribute

TEXT_PART = re.compile(r"word/(?:document\d?|footnotes|endnotes|comments)\.xml")
MARGIN_PART = re.compile(r"word/(header|footer)\d*\.xml")
# Containers of runs. mammoth reads the children of a smartTag, and skips elements that it does not know.
RUN_CONTAINERS = ("fldSimple", "dir", "bdo", "ruby", "rubyBase")


def rewrite_word_file(archive: ZipFile) -> IO[bytes]:
    """Return a copy with only its XML parts."""
    counter = ListCounter(_parse_part(archive, "word/numbering.xml"), _parse_part(archive, "word/styles.xml"))
    content = io.BytesIO()
    with ZipFile(content, "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            if TEXT_PART.fullmatch(name):
                copy.writestr(name, tostring(_rewrite_part(fromstring(archive.read(name)), counter), "utf-8"))
            elif name.endswith((".xml", ".rels")):
                copy.writestr(name, archive.read(name))
    return content


def extract_margin_lines(archive: ZipFile) -> Iterator[str]:
    """The text of each page header and footer."""
    for part in filter(None, map(MARGIN_PART.fullmatch, archive.namelist())):
        paragraphs = _parse_part(archive, part[0]).findall(".//{*}p")
        texts = ("".join(text.text or "" for text in paragraph.findall(".//{*}t")) for paragraph in paragraphs)
        text = " ".join(dict.fromkeys(texts)).strip()
        if text:
            yield f"[Page {part[1]}: {text}]"


def _parse_part(archive: ZipFile, name: str) -> Element:
    return fromstring(archive.read(name)) if name in archive.namelist() else Element("")


def _rewrite_part(root: Element, counter: ListCounter) -> Element:
    namespace = root.tag.removesuffix(get_local_name(root))
    for alternatives in root.findall(".//{*}AlternateContent"):
        alternatives[:] = alternatives.findall("{*}Fallback") or alternatives[:1]
        for branch in alternatives:
            branch.tag = branch.tag.replace("}Choice", "}Fallback")
    for element in list(root.iter()):
        name = get_local_name(element)
        if name in RUN_CONTAINERS:
            element.tag = f"{namespace}smartTag"
        elif name in ("oMath", "oMathPara"):
            text = format_equation(element)
            element.clear()
            element.tag = f"{namespace}r"
            SubElement(element, f"{namespace}t").text = text
        elif name in ("br", "cr"):
            element.clear()
            element.tag = f"{namespace}br"
        elif name == "ptab":
            element.tag = f"{namespace}tab"
        elif name == "drawing" and (text_boxes := element.findall(".//{*}txbxContent")):
            SubElement(element, f"{namespace}pict").extend(text_boxes)
        elif name == "vMerge":  # The cell stays, empty, so that later cells keep their columns.
            element.tag = f"{namespace}ignored"
        elif element.tag == f"{namespace}p" and element.find("{*}pPr/{*}rPr/{*}del") is None:
            _insert_label(element, counter.count_paragraph(element), namespace)
        elif element.tag == f"{namespace}tr":
            skipped_count = min(int(get_attribute(element.find("{*}trPr/{*}gridBefore")) or 0), 100)
            element[:0] = [Element(f"{namespace}tc") for _ in range(skipped_count)]
    return root


def _insert_label(paragraph: Element, label: str, namespace: str) -> None:
    """Replace the paragraph's automatic numbering with `label` as text."""
    properties = paragraph.find("{*}pPr")
    if not label or properties is None:
        return
    numbering = Element(f"{namespace}numPr")
    properties.insert(0, numbering)
    for name in ("numId", "ilvl"):
        SubElement(numbering, f"{namespace}{name}", {f"{namespace}val": "0"})
    run = Element(f"{namespace}r")
    paragraph.insert(0, run)
    SubElement(run, f"{namespace}t").text = f"{label} "
