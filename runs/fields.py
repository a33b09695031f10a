"""Model fields. Released migrations import this module by its path."""

from typing import Any

import orjson
from django.db import models
from psycopg.types.json import Json


class OrderedJSONField(models.JSONField):
    """Postgres's `json` type. `jsonb` reorders keys, and a request could then not be rebuilt exactly."""

    def db_type(self, connection: Any) -> str:
        return "json"

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> Json:
        return Json(value, dumps=orjson.dumps)

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        return value  # psycopg has parsed it.
