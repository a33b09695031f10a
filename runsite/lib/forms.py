"""The base class and fields of forms that validate a request's parameters and are never rendered."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, ClassVar

import orjson
from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict

from runsite.lib.errors import InvalidRequestError
from runsite.lib.json_values import sanitize_text

MAX_INTEGER_DIGITS = 9  # Any such number fits a Postgres `integer`.
USD_PATTERN = re.compile(r"([0-9]{1,10}|[1-9][0-9]{0,2}(,[0-9]{3}){1,2})(\.[0-9]{0,10})?|\.[0-9]{1,10}")


class RequestForm(forms.Form):
    """A form whose first error becomes the response, with status 400."""

    # Maps a field to the request parameter that it reads, where their names differ.
    parameter_names: ClassVar[dict[str, str]] = {}

    def add_prefix(self, field_name: str) -> str:
        return self.parameter_names.get(field_name, field_name)

    @classmethod
    def parse(cls, data: QueryDict, **kwargs: Any) -> dict[str, Any]:
        """Return the cleaned `data`, or raise `InvalidRequestError`. `kwargs` go to the constructor."""
        form = cls(data, **kwargs)
        if not form.is_valid():
            errors = next(iter(form.errors.as_data().values()))
            raise InvalidRequestError(errors[0].messages[0])
        return form.cleaned_data


class TextField(forms.Field):
    """Optional text that Postgres can store. Unlike `CharField`, it replaces NUL instead of rejecting it."""

    def __init__(
        self, *, strip: bool = False, truncate: int | None = None, default: str | None = "", keep_newlines: bool = False
    ) -> None:
        """`truncate` is a maximum length, and `default` is the value if the parameter is absent.

        Browsers submit each newline as CRLF, which becomes LF unless `keep_newlines` is set.
        """
        super().__init__(required=False)
        self.strip = strip
        self.truncate = truncate
        self.default = default
        self.keep_newlines = keep_newlines

    def to_python(self, value: str | None) -> Any:
        if value is None:
            return self.default
        text = sanitize_text(value)
        if not self.keep_newlines:
            text = text.replace("\r\n", "\n")
        if self.strip:
            text = text.strip()
        return text[: self.truncate]


class TextListField(forms.Field):
    """The values of a repeated parameter, such as a group of checkboxes."""

    widget = forms.MultipleHiddenInput

    def __init__(self) -> None:
        super().__init__(required=False)

    def to_python(self, value: list[str] | None) -> list[str]:
        return [sanitize_text(item) for item in value or ()]


class FlagField(forms.Field):
    """True if the parameter is present. Its value is ignored, because a button without one submits an empty string."""

    def __init__(self) -> None:
        super().__init__(required=False)

    def to_python(self, value: str | None) -> bool:
        return value is not None


class LenientIntegerField(forms.Field):
    """A non-negative integer, such as an id or an offset. Any other value is read as `default`."""

    def __init__(self, *, default: int | None = None) -> None:
        super().__init__(required=False)
        self.default = default

    def to_python(self, value: str | None) -> int | None:
        if value and value.isascii() and value.isdigit() and len(value) <= MAX_INTEGER_DIGITS:
            return int(value)
        return self.default


class LenientChoiceField(forms.Field):
    """One of `choices`. Any other value is read as the first choice."""

    def __init__(self, choices: Iterable[str]) -> None:
        super().__init__(required=False)
        self.choices = list(choices)

    def to_python(self, value: str | None) -> str:
        return value if value is not None and value in self.choices else self.choices[0]


class UsdField(TextField):
    """An amount of dollars, with an optional `$` and thousands separators. An empty field is None."""

    def to_python(self, value: str | None) -> Decimal | None:
        text = super().to_python(value).strip().removeprefix("$").strip()
        if not text:
            return None
        if not USD_PATTERN.fullmatch(text):
            raise ValidationError("Write an amount of dollars, such as 25 or 1,250.50.")
        return Decimal(text.replace(",", ""))


class JsonTextField(TextField):
    """A JSON value. An empty field is read as the JSON text `empty_text`."""

    def __init__(self, *, empty_text: str) -> None:
        super().__init__(strip=True)
        self.empty_text = empty_text

    def to_python(self, value: str | None) -> Any:
        try:
            return orjson.loads(super().to_python(value) or self.empty_text)
        except orjson.JSONDecodeError as error:
            raise ValidationError(f"This is not valid JSON: {error}") from None


class CursorForm(RequestForm):
    """A page of a list whose newest items come first. `before` is the id or number after the page's newest item."""

    before = LenientIntegerField()


class OffsetForm(RequestForm):
    """A page of a list, by the number of items that precede it."""

    offset = LenientIntegerField(default=0)

    parameter_names = {"offset": "skip"}
