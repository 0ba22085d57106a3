"""The library's values as JSON values, for the command line and the viewer."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from enum import Enum
from typing import Any


def jsonable(value: Any) -> Any:
    """Records become objects, arrays lists, and times ISO 8601 text.

    JSON has no NaN or infinity, so those become null, as does the symbol END.

    >>> jsonable({"loss": float("nan"), 3: (1, "a")})
    {'loss': None, '3': [1, 'a']}
    """
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Enum):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "dtype"):
        return jsonable((value.astype(str) if value.dtype.kind in "mM" else value).tolist())
    if is_dataclass(value):
        value = {f.name: getattr(value, f.name) for f in fields(value) if f.name[0] != "_"}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {"null" if key is None else str(key): jsonable(v) for key, v in value.items()}
    return [jsonable(item) for item in value] if isinstance(value, Iterable) else str(value)


def nesting(value: Any) -> int:
    """How deep the lists and objects of a JSON value go.

    >>> nesting(1), nesting([1, {"a": []}])
    (0, 3)
    """
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    return depth
