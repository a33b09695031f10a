"""The parser of JSON request bodies."""

import codecs
from collections.abc import Mapping
from typing import IO, Any

import orjson
from rest_framework.parsers import JSONParser

from runsite.lib.errors import InvalidRequestError


class BoundedJSONParser(JSONParser):
    """Parses with orjson. The standard parser crashes on deep nesting and accepts invalid Unicode."""

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        try:
            return orjson.loads(stream.read().removeprefix(codecs.BOM_UTF8))
        except orjson.JSONDecodeError as error:
            raise InvalidRequestError(f"The body is not valid JSON: {error}") from None
