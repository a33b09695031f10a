"""Reading the text of a file of any supported format. Runs in a child process."""

from pathlib import Path

from agents.formats.text import is_legacy_encoding, open_text

PDF = "application/pdf"
WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
POWERPOINT = "application/vnd.openxmlformats-officedocument.presentationml.presentation"


def read_text(path: str, name: str, media_type: str, offset: int, length: int, encoding: str = "") -> tuple[str, str]:
    """Return up to `length` characters from `offset`, and the encoding in which they were read."""
    if media_type == PDF:
        from agents.formats import pdf

        return pdf.extract_text(path, offset, offset + length), "utf-8"
    source = Path(path)
    if media_type in (WORD, POWERPOINT):
        from agents.formats import office

        source = office.extract_to_file(source, name, is_word=media_type == WORD)
        encoding = "utf-8"
    with open_text(source, name, encoding, newline="") as file:
        while offset:  # A text file cannot seek to a character offset.
            skipped = file.read(min(offset, 2**20))
            if not skipped:
                break
            offset -= len(skipped)
        return file.read(length), file.encoding


def decode_download(path: str, encoding: str) -> str:
    """Decode a response body. `encoding` is the one that the server named, or empty."""
    with open_text(Path(path), "The response", encoding, newline="") as file:
        is_detected = not encoding and is_legacy_encoding(file.encoding)
        return file.read() + (f"\n[Decoded as {file.encoding}.]" if is_detected else "")
