"""Reading PDFs. Runs in a child process."""

from pypdf import PdfReader
from pypdf.errors import PyPdfError

from runsite.lib.errors import InvalidRequestError


def count_pages(path: str) -> int:
    try:
        return len(PdfReader(path).pages)
    except PyPdfError as error:
        raise InvalidRequestError(f"The PDF cannot be read: {error}.") from None


def extract_text(path: str, start: int, end: int) -> str:
    """Return the characters from `start` to `end` of the text, in which each page has a heading."""
    count_pages(path)  # Rejects an unreadable file.
    text = ""
    has_text = False
    for page_number, page in enumerate(PdfReader(path).pages, 1):
        page_text = page.extract_text().encode(errors="replace").decode()
        text += f"[Page {page_number}]\n{page_text}\n"
        has_text = has_text or bool(page_text.strip())
        if len(text) >= end and has_text:
            break
    if not has_text:
        raise InvalidRequestError("The PDF has no text, so it may be a scan. Only a model that takes PDFs can read it.")
    return text[start:end]
