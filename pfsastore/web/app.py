"""The read-only browser over a store."""

import os
import re
import socket
from collections import ChainMap
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlencode

from pfsastore import limits
from pfsastore.errors import MissingExtraError, OptionError, PfsaError, StoreError
from pfsastore.jsonable import jsonable
from pfsastore.store.store import Store
from pfsastore.store.values import DamagedError, FilterError, NoStoreError, UnknownRefError
from pfsastore.web import store_views, version_views
from pfsastore.web.branches import if_readable
from pfsastore.web.query import Query, View
from pfsastore.web.rendering import policy, render
from pfsastore.web.report import report

try:
    from flask import Flask, Response, jsonify, request
    from werkzeug.exceptions import HTTPException, SecurityError
    from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server
except ImportError:
    raise MissingExtraError.of("The browser", "ui") from None

LOOPBACK = "127.0.0.1"
_PAGES = *store_views.PAGES, *version_views.PAGES
_STATUS = {UnknownRefError: 404, NoStoreError: 404, FilterError: 400, StoreError: 500}


def create_app(store: Store) -> Flask:
    """Each page is at /NAME and its JSON at /api/NAME. There is no route to any file."""
    app = Flask(__name__, static_folder=None, template_folder=None)
    # Another site's script can reach loopback under that site's own name, but not under these.
    app.config["TRUSTED_HOSTS"] = ["localhost", LOOPBACK]
    for view in _PAGES:
        name = view.__name__
        app.add_url_rule(address(name), name, partial(_page, store, view))
        app.add_url_rule(f"/api/{name}", f"api_{name}", partial(_json, store, view))
    app.add_url_rule("/report", "report", lambda: report(store, _query().text("ref")))
    app.register_error_handler(PfsaError, partial(_refused, store))
    app.register_error_handler(HTTPException, _failed)
    app.after_request(_guarded)
    return app


def address(view: str, /, **query: Any) -> str:
    """Names and refs go in the query, where any text is safe."""
    path = "/" if view == "search" else f"/{view}"
    return f"{path}?{urlencode(query, safe=':@~')}" if query else path


class _Quiet(WSGIRequestHandler):
    def log_request(self, *details: Any) -> None:
        """A line for each request would bury the address, and any error."""


def server(store: Store, port: int) -> BaseWSGIServer:
    """A server that listens on loopback, and answers once `serve_forever` is called."""
    try:
        listener = socket.create_server((LOOPBACK, limits.whole("port", port, 0, 65_535)))
    except OSError as error:
        raise OptionError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}.",
            "Choose another, or 0 for any that is free.",
        ) from None
    with listener:
        app, descriptor = create_app(store), listener.fileno()
        return make_server(
            LOOPBACK, listener.getsockname()[1], app, True, request_handler=_Quiet, fd=descriptor
        )


def _query() -> Query:
    if any("\0" in value for value in request.args.values()):
        raise OptionError("The address has a NUL character.", "Remove it.")
    return Query(request.args.to_dict())


def _shown(content: str, **values: Any) -> str:
    query, view = Query(request.args.to_dict()), request.endpoint or "search"
    return render(
        "browser/frame.html",
        content=content,
        query=query,
        view=view,
        address=address,
        opens=lambda ref: address("version", ref=ref),
        traces=lambda ref: lambda state: address("state", ref=ref, id=state),
        numbered=lambda name: lambda number: address("version", ref=f"{name}:{number}"),
        members=lambda ref: lambda member: address("machine", ref=ref, member=member),
        history_of=lambda name: address("model", name=name),
        turned=lambda page: address(view, **query | {"page": page}),
        **values,
    )


def _page(store: Store, view: Callable[[Store, Query], View]) -> str:
    try:
        return _shown(view.__name__, **ChainMap(*view(store, _query())))
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        # Listing versions does not check them, so a garbled value can come this far.
        if not isinstance(error, PfsaError) and (problems := store.verify(_named(store))):
            raise DamagedError(f"The store is damaged. {problems[0]}") from None
        raise


def _json(store: Store, view: Callable[[Store, Query], View]) -> Response:
    return jsonify(jsonable(next(view(store, _query()))))


def _problem(status: int, message: str, hint: str, name: str | None = None) -> tuple[Any, int]:
    if request.path.startswith("/api/"):
        return jsonify(error=message, hint=hint), status
    return _shown("problem", message=message, hint=hint, name=name, status=status), status


def _refused(store: Store, error: PfsaError) -> tuple[Any, int]:
    status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 400)
    return _problem(status, error.message, error.hint, if_readable(lambda: _named(store)))


def _named(store: Store) -> str | None:
    """The stored name that was asked about. Its events or its verdict may explain the failure."""
    ref = request.args.get("ref") or request.args.get("name") or ""
    name = re.split("[:@~^]", ref)[0].strip()
    return name if name and name in store.checkpoint() else None


def _failed(error: HTTPException) -> tuple[Any, int]:
    status = error.code or 500
    if isinstance(error, SecurityError):
        return _problem(status, "This host name is not served.", f"Open {LOOPBACK} or localhost.")
    hints = {
        404: "There is no page at this address.",
        405: "This browser only reads. Make changes with the command line or in Python.",
        500: "The terminal that runs `pfsastore ui` has the details.",
    }
    return _problem(status, f"{error.name}.", hints.get(status, ""))


def _guarded(response: Response) -> Response:
    response.headers.update(
        {
            "Content-Security-Policy": f"{policy()}; frame-ancestors 'none'",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
        }
    )
    return response
