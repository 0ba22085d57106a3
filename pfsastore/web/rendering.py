"""The templates, in which every value is escaped."""

import base64
import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pfsastore.jsonable import jsonable
from pfsastore.plot import layout, style
from pfsastore.text import counted, probability, visible
from pfsastore.version import VERSION


def render(template: str, /, **values: Any) -> str:
    return environment().get_template(template).render(values)


@cache
def asset(name: str) -> str:
    """One of the package's own style sheets or scripts. Pages hold them inline."""
    return files("pfsastore.web").joinpath("assets", name).read_text("utf-8")


def script(name: str) -> str:
    return asset("shared.js") + asset(name)


@cache
def policy(name: str) -> str:
    """The content security policy of a page: it runs this one script, and loads nothing."""
    digest = base64.b64encode(hashlib.sha256(script(name).encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:; form-action 'self'; base-uri 'none'"
    )


@cache
def environment() -> Environment:
    env = Environment(
        loader=PackageLoader("pfsastore.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    env.globals.update(style=style, layout=layout, package_version=VERSION)
    env.globals.update(asset=asset, script=script, policy=policy)
    env.filters.update(
        chance=lambda p: probability(p, 2),
        counted=counted,
        percent=style.percent,
        visible=visible,
        plain=plain,
        bits="{:z.4f}".format,
        thousands="{:,}".format,
        points=lambda points: " ".join(f"{x:g},{y:g}" for x, y in points),
    )
    return env


def plain(value: Any) -> str:
    """A value of a provenance, a tag or a step's facts, in a few words."""
    if isinstance(value, float):
        return f"{round(value, 12):z.4g}"
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={_exact(item)}" for key, item in value.items() if item is not None)
    return "" if value is None else str(value)


def _exact(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(jsonable(value), ensure_ascii=False)
