"""Opening a text file in its detected or given encoding."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from runsite.lib.errors import InvalidRequestError

# What operating systems and spreadsheets write. On a short file, rarer candidates would win by chance.
COMMON_ENCODINGS = (
    "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1252 iso-2022-jp"
).split()
REGIONAL_ENCODINGS = (
    "cp1250 cp1251 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258 cp874 cp932 cp949 gb18030 big5 euc-jp iso-8859-2 koi8-r "
    "mac-roman"
).split()
# A non-ASCII byte, unless it is a cp1252 symbol outside a word (`£3`, `½`) or in a unit (`£m`, `°C`, `m²`).
NON_ASCII_LETTER = re.compile(
    rb"""[\x80-\xff] (?!
        (?<= [\x80\x96\x97\xa0\xa2\xa3\xa5\xa7\xa9\xae\xb0-\xb3\xbc-\xbe] )
        (?: (?<! [A-Za-z\x80-\xff]. ) | (?<= m[\xb2\xb3] ) )
        (?: [mkCF] | bn )? (?! [A-Za-z\x80-\xff] )
    )""",
    re.VERBOSE,
)


def detect_encoding(content: bytes) -> str:
    import chardet

    # chardet scores languages by their letters. Given only symbols, it would rank code pages by the ASCII text.
    candidates = COMMON_ENCODINGS + (REGIONAL_ENCODINGS if NON_ASCII_LETTER.search(content) else [])
    detected = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=candidates, compat_names=False)
    return detected["encoding"] or "utf-8"


def is_legacy_encoding(encoding: str) -> bool:
    return not encoding.lower().startswith(("utf", "ascii"))


@contextmanager
def open_text(path: Path, name: str, encoding: str = "", newline: str | None = None) -> Iterator[TextIO]:
    """Open the file in `encoding`, by default the detected one. The file object's `encoding` names it."""
    encoding = encoding or detect_encoding(path.read_bytes())
    try:
        with path.open(encoding=encoding, newline=newline) as file:
            yield file
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise InvalidRequestError(f"There is no text encoding named {encoding}.") from None
    except UnicodeError:
        raise InvalidRequestError(
            f"{name} is not valid {encoding} text. If it is text, call again with its `encoding`."
        ) from None
