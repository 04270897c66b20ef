"""One form for what an application reads and what Leadkey reads, which spell names, numbers and times differently."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

# For a field's name, in lower case and without underscores: what gives both sides' values one form.
Forms = dict[str, Callable[[Any], Any]]


def comparable(value: Any, forms: Forms) -> Any:
    """Leaves out what is empty, zero or false, as protobuf's JSON does. The tables are compared with those in."""
    match value:
        case dict():
            fields = {name.lower().replace("_", ""): field for name, field in value.items() if field}
            fields = {name: comparable(forms.get(name, same)(field), forms) for name, field in fields.items()}
            return {name: field for name, field in fields.items() if field != "0"}
        case list():
            return [comparable(element, forms) for element in value]
        case bool() | str() | None:
            return value
    return f"{Decimal(str(value)).normalize():f}"


def same(value: Any) -> Any:
    return value


def seconds(time: str | float) -> Decimal:
    """Since 1970, with every digit. A time with no zone is in UTC."""
    if not isinstance(time, str):
        return Decimal(str(time))
    fraction = re.search(r"\.\d+", time)
    parsed = datetime.fromisoformat(time).replace(microsecond=0)
    return int(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()) + Decimal(fraction[0] if fraction else 0)


def seconds_or_milliseconds(time: str | int) -> Decimal:
    return seconds(time) if isinstance(time, str) else Decimal(time) / 1000


def day(value: str | dict[str, int]) -> str:
    return value if isinstance(value, str) else date(**value).isoformat()


def members(values: list[Any]) -> list[str]:
    return sorted(map(str, values))
