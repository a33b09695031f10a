"""Serializing dates, times and durations as JSON, keeping their time zone and precision."""

import importlib
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from runsite.sdk.protocol import Json

STANDARD_TYPES: dict[str, Any] = {"datetime": datetime, "date": date, "time": time}


def pack_datetime(value: Any, type_name: str) -> dict[str, Json] | None:
    """Return None if `type_name`, which is `library.TypeName`, is not a date, time or duration type."""
    match type_name:
        case "datetime.date" | "datetime.time" | "pandas.Timedelta":
            return {"$time": type_name, "value": value.isoformat()}
        case "datetime.datetime" | "pandas.Timestamp":
            zone = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)
            packed = {"$time": type_name, "value": value.isoformat()}
            if zone:
                packed["zone"] = zone
            return packed
        case "datetime.timedelta":
            return {"$time": type_name, "value": [value.days, value.seconds, value.microseconds]}
        case "numpy.datetime64" | "numpy.timedelta64":
            return {"$time": type_name, "value": [str(value.view("i8")), value.dtype.name]}
        case "pandas.NaTType" | "pandas.NAType":
            return {"$time": type_name}
    return None


def unpack_datetime(type_name: str, value: Json, zone: str | None) -> Any:
    library, _, name = type_name.partition(".")
    if library == "numpy":
        return importlib.import_module("numpy").int64(value[0]).view(value[1])
    if library == "pandas":
        pandas = importlib.import_module("pandas")
        # NaT and NA have no value. Each is the only instance of its type.
        result = getattr(pandas, name)(value) if value else getattr(pandas, name.removesuffix("Type"))
    elif name == "timedelta":
        return timedelta(*value)
    else:
        result = STANDARD_TYPES[name].fromisoformat(value)
    return result.astimezone(ZoneInfo(zone)) if zone else result
