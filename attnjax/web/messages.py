"""What the routes share: fields from a request, and tables in a response."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from flask import Response, abort, request

from attnjax.runtime import storage
from attnjax.web.session import NEW, OWN

WHICH = f"<any({OWN}, {NEW}):which>"


def field(name: str, kind: Any = str) -> Any:
    """One value of the request's JSON object."""
    content = request.get_json()
    if not (isinstance(content, dict) and name in content and isinstance(content[name], kind)):
        abort(400, f"The request's {name} is missing or wrong.")
    return content[name]


def table(name: str, header: Sequence[str], rows: Iterable[dict[str, Any]]) -> Response:
    """A CSV file to download, written as the commands write theirs."""
    with tempfile.TemporaryDirectory() as folder:
        with storage.csv_writer(file := Path(folder) / name, header) as write:
            for row in rows:
                write(row)
        headers = {"Content-Disposition": f"attachment; filename={name}"}
        return Response(file.read_bytes(), mimetype="text/csv", headers=headers)
