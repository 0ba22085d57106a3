"""The templates, in which every value is escaped."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pfsastore.jsonable import jsonable
from pfsastore.plot import style
from pfsastore.plot.drawings import machine_drawing
from pfsastore.text import counted, isolated, printable, probability, visible
from pfsastore.version import VERSION
from pfsastore.web import charts, summaries, svg

_SCRIPTS = "page.js", "stepper.js", "map.js"
_MACROS = "lists", "drawing", "machines", "history", "stepper"  # each uses only those before it


def render(template: str, /, **values: Any) -> str:
    return str(environment().get_template(template).render(values))


@cache
def asset(name: str) -> str:
    """One of the package's own style sheets or scripts. Pages hold them inline."""
    return files("pfsastore.web").joinpath("assets", name).read_text("utf-8")


@cache
def policy() -> str:
    """The content security policy: a page runs the package's own scripts, and loads nothing."""
    digests = (hashlib.sha256(asset(name).encode()).digest() for name in _SCRIPTS)
    scripts = " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {scripts}; style-src 'unsafe-inline'; "
        "img-src data:; form-action 'self'; base-uri 'none'"
    )


@cache
def environment() -> Any:
    """Every template has the macros of `_MACROS` without importing them."""
    env = Environment(
        loader=PackageLoader("pfsastore.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    env.globals.update(style=style, charts=charts, summaries=summaries, package_version=VERSION)
    env.globals.update(asset=asset, policy=policy, shapes=svg.shapes, slice=slice)
    env.globals.update(machine_drawing=machine_drawing)
    env.filters.update(
        probability=probability,
        isolated=isolated,
        typed=typed,
        signed=lambda bits: f"{bits:+.2g}" if 1e-12 < abs(bits) < 1e-3 else f"{bits:+z.4f}",
        counted=counted,
        percent=style.percent,
        visible=visible,
        plain=plain,
        bits="{:z.4f}".format,
        thousands="{:,}".format,
        numbered=lambda items: list(enumerate(items)),
    )
    for name in _MACROS:
        module = vars(env.get_template(f"{name}.html").module)
        env.globals.update({key: macro for key, macro in module.items() if key[0] != "_"})
    return env


def typed(text: str) -> str:
    """Users' text with its lines, which the style sheet keeps."""
    return "\n".join(isolated(printable(line.expandtabs(4))) for line in re.split("\r?\n", text))


def plain(value: Any) -> str:
    """A value of a provenance, a tag or a step's facts, in a few words."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{round(value, 12):z.4g}"
    if type(value) is int and value > 9999:
        return f"{value:,}"
    if isinstance(value, list | tuple):
        return ", ".join(map(plain, value))
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={_exact(item)}" for key, item in value.items() if item is not None)
    return "" if value is None else str(value)


def _exact(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(jsonable(value), ensure_ascii=False)
