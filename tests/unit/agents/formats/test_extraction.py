"""Extracting the text of Word and PowerPoint files, and converting images for providers."""

import io
import random

import pytest
from PIL import ExifTags, Image

from agents.formats.extraction import read_text
from agents.formats.file_types import identify_file
from agents.formats.images import convert_image
from runsite.lib.errors import InvalidRequestError
from runsite.sdk.message import Attachment
from tests.support.documents import (
    create_paragraph,
    create_powerpoint_file,
    create_rotated_photo,
    create_word_file,
    encode_image,
)


def extract_text(content, directory):
    path = directory / "file"
    path.write_bytes(content)
    name, media_type = identify_file("file", io.BytesIO(content))
    return read_text(str(path), name, media_type, 0, 1000)[0]


def open_converted(content, max_bytes=10**6, max_side=8000):
    return Image.open(io.BytesIO(convert_image(content, max_bytes, max_side)))


def test_word_file_keeps_paragraphs_and_table_rows(tmp_path):
    row = f"<w:tr><w:tc>{create_paragraph('Pears')}</w:tc><w:tc>{create_paragraph('3')}</w:tc></w:tr>"
    body = f"{create_paragraph('Q&amp;A')}<w:tbl>{row}{row}</w:tbl>{create_paragraph('End')}"
    assert extract_text(create_word_file(body), tmp_path) == "Q&A\n| Pears | 3 |\n| Pears | 3 |\nEnd"


def test_powerpoint_file_keeps_groups_tables_charts_and_notes(tmp_path):
    lines = ["[Slide 1]", "Harvest", "Grouped", "| Pears | 3 |", "[Chart]", "|  | May |", "| Plums | 5.0 |"]
    assert extract_text(create_powerpoint_file(), tmp_path).splitlines() == [*lines, "Speaker notes: Speak slowly"]


@pytest.mark.parametrize(("size", "message"), [(1, "file.docx cannot be read"), (2**25, "more than 32 MB of XML")])
def test_malformed_or_oversized_document_is_rejected_with_filename(tmp_path, size, message):
    with pytest.raises(InvalidRequestError, match=message):
        extract_text(create_word_file("<" * size), tmp_path)


def test_office_97_document_is_rejected_with_remedy():
    with pytest.raises(InvalidRequestError, match=r"Save it as \.docx"):
        identify_file("old.doc", io.BytesIO(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)))


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "HEIF"])
def test_image_is_rotated_upright(image_format):
    image = open_converted(create_rotated_photo(image_format))
    assert image.format in ("JPEG", "PNG")
    assert image.size == (40, 80)
    assert image.getpixel((20, 10))[0] > 200
    assert ExifTags.Base.Orientation not in image.getexif()


def test_image_within_limits_is_not_converted():
    assert convert_image(encode_image(Image.new("RGB", (8000, 2)), "PNG"), 10**6, 8000) is None


def test_transparent_image_is_scaled_to_max_side_on_white():
    image = open_converted(encode_image(Image.new("RGBA", (9000, 90)), "PNG"))
    assert image.size == (8000, 80)
    assert image.getpixel((0, 0)) == (255, 255, 255)


def test_image_is_scaled_to_max_bytes():
    noise = Image.frombytes("RGB", (400, 400), random.Random(0).randbytes(480_000))
    assert len(convert_image(encode_image(noise, "PNG"), 20_000, 8000)) <= 20_000


def test_attachment_in_legacy_encoding_requires_explicit_encoding(tmp_path):
    path = tmp_path / "file"
    path.write_bytes("£3".encode("cp1252"))
    attachment = Attachment("prices.csv", "text/csv", 2, path)
    with pytest.raises(UnicodeDecodeError, match=r"prices\.csv is not valid Unicode text.*read_text\(encoding="):
        attachment.read_text()
    assert attachment.read_text(encoding="cp1252") == "£3"
