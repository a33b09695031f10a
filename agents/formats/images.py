"""Converting an image to one that every provider accepts and sees upright."""

import io
import os
from pathlib import Path
from typing import IO

from PIL import ExifTags, Image, ImageOps
from pillow_heif import register_heif_opener

from runsite.lib.errors import InvalidRequestError

JPEG_QUALITY = 88
DECODING_ERRORS = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, Image.DecompressionBombError)

register_heif_opener()


def open_image(content: IO[bytes]) -> Image.Image:
    return Image.open(content, formats=["PNG", "JPEG", "GIF", "WEBP", "HEIF"])


def convert_image(content: bytes, max_bytes: int, max_side: int) -> bytes | None:
    """Return the image as PNG or JPEG, or None if it is already upright, still, within the limits and not HEIF."""
    try:
        image = open_image(io.BytesIO(content))
        is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        is_animated = image.format != "MPO" and getattr(image, "is_animated", False)
        is_within_limits = len(content) <= max_bytes and max(image.size) <= max_side
        if image.format != "HEIF" and is_upright and is_within_limits and not is_animated:
            return None
        return _encode_within_limits(image, max_bytes, max_side)
    except DECODING_ERRORS as error:
        raise InvalidRequestError(f"The image cannot be decoded: {error}") from None


def convert_image_file(path: str, output_path: str, max_bytes: int, max_side: int) -> None:
    """Write the converted image to `output_path`, which is empty if no conversion is needed. Runs in a child."""
    partial_path = Path(f"{output_path}.{os.getpid()}")
    partial_path.write_bytes(convert_image(Path(path).read_bytes(), max_bytes, max_side) or b"")
    partial_path.replace(output_path)


def _encode_within_limits(image: Image.Image, max_bytes: int, max_side: int) -> bytes:
    is_lossless = image.format in ("PNG", "GIF")
    scale = min(1, max_side / max(image.size))
    if image.format in ("JPEG", "MPO"):  # Decode at a reduced size, which takes less memory.
        image.draft(None, (int(image.width * scale) + 1, int(image.height * scale) + 1))
    image = _convert_to_rgb(ImageOps.exif_transpose(image))
    image.thumbnail((max_side, max_side))
    if is_lossless:
        output = io.BytesIO()
        image.save(output, "PNG", compress_level=3)
        if output.tell() <= max_bytes:
            return output.getvalue()
    while True:
        output = io.BytesIO()
        image.save(output, "JPEG", quality=JPEG_QUALITY)
        if output.tell() <= max_bytes or max(image.size) == 1:
            return output.getvalue()
        side = max(1, int(max(image.size) * 0.95 * (max_bytes / output.tell()) ** 0.5))
        image.thumbnail((side, side))


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    """Composite transparency on white and drop metadata. `Image.convert` alone would clip 16-bit samples."""
    if image.mode.startswith("I"):
        image = image.convert("I").point(lambda sample: sample / 256).convert("L")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.info.clear()
    return image
