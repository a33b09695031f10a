"""Builders of small Word, PowerPoint and image files."""

import io
import zipfile

from PIL import ExifTags, Image
from pillow_heif import register_heif_opener
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

register_heif_opener()


def create_paragraph(text):
    return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"


def create_word_file(body, **parts):
    """`parts` maps the name of an additional part, such as `numbering`, to its root element's content."""
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{namespace}"><w:body>{body}</w:body></w:document>')
        for name, xml in parts.items():
            archive.writestr(f"word/{name}.xml", f'<w:{name} xmlns:w="{namespace}">{xml}</w:{name}>')
    return content.getvalue()


def create_powerpoint_file():
    deck = Presentation()
    data = CategoryChartData()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Harvest"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    table = slide.shapes.add_table(1, 2, 0, 0, 9, 9).table
    table.cell(0, 0).text = "Pears"
    table.cell(0, 1).text = "3"
    data.categories = ["May"]
    data.add_series("Plums", [5])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, data)
    slide.notes_slide.notes_text_frame.text = "Speak slowly"
    content = io.BytesIO()
    deck.save(content)
    return content.getvalue()


def encode_image(image, image_format, **options):
    content = io.BytesIO()
    image.save(content, image_format, **options)
    return content.getvalue()


def create_rotated_photo(image_format):
    """Return an image stored as 80x40 pixels, whose EXIF orientation makes it 40x80 with red on top."""
    image = Image.new("RGB", (80, 40), "blue")
    exif = Image.Exif()
    image.paste("red", (0, 0, 40, 40))
    exif[ExifTags.Base.Orientation] = 6
    return encode_image(image, image_format, exif=exif.tobytes())
