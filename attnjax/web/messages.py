"""What the routes share: the session, fields from a request, and tables in a response."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, cast

from flask import Response, abort, current_app, request
from werkzeug.local import LocalProxy

from attnjax.review.workspace import NEW, OWN
from attnjax.runtime import storage
from attnjax.web.session import Session

WHICH = f"<any({OWN}, {NEW}):which>"

session = cast(Session, LocalProxy(lambda: current_app.extensions["session"]))


def field(name: str, kind: Any = str) -> Any:
    """One value of the request's JSON object."""
    content = request.get_json()
    if not (isinstance(content, dict) and name in content and isinstance(content[name], kind)):
        abort(400, f"The request's {name} is missing or wrong.")
    return content[name]


def table(name: str, header: Sequence[str], rows: Iterable[dict[str, Any]]) -> Response:
    """A CSV file to download, written as the commands write theirs."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / name
        with storage.csv_writer(file, header) as write:
            for row in rows:
                write(row)
        headers = {"Content-Disposition": f"attachment; filename={name}"}
        return Response(file.read_bytes(), mimetype="text/csv", headers=headers)
