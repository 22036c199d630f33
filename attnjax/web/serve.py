"""`attnjax serve`: the local page, from its start to a clean end."""

import contextlib
import errno
import os
import secrets
import signal
import webbrowser
from pathlib import Path

from attnjax.errors import InputError, require
from attnjax.review.workspace import Workspace
from attnjax.runtime import console

_HOST = "127.0.0.1"


def serve(run: Path, port: int, *, open_browser: bool) -> None:
    """Returns after Ctrl-C, SIGTERM or a closed terminal."""
    waitress, _ = (require(module, "attnjax serve") for module in ("waitress", "flask"))
    from attnjax.web import app, desk, trials

    if not 0 <= port < 2**16:
        raise InputError(f"--port is {port}; it must be from 0 to 65535.")
    os.environ["HF_HUB_OFFLINE"] = "1"  # No request leaves the machine, in a retraining either.
    space, token = Workspace(run), secrets.token_urlsafe(32)
    with contextlib.closing(desk.Desk(space)) as opened:
        try:
            server = waitress.create_server(
                app.create(opened, token),
                host=_HOST,
                port=port,
                threads=12,
                max_request_body_size=trials.MAX_BYTES + 1,
            )
        except OSError as error:
            cause = "is in use" if error.errno == errno.EADDRINUSE else "cannot be used"
            raise InputError(f"Port {port} {cause}. Choose another --port, or 0 for any.") from None
        for name in {"SIGTERM", "SIGHUP"} & set(vars(signal)):
            signal.signal(getattr(signal, name), signal.default_int_handler)
        link = f"http://{_HOST}:{server.effective_port}/?token={token}"
        console.say(f"Open {link}")
        console.say(f"Corrections are kept in {space.folder}. Ctrl-C stops the server.")
        if space.choices.model:
            console.say(f"As chosen on the page, the model is {space.path(space.choices.model)}.")
        if open_browser:
            webbrowser.open(link)
        with contextlib.suppress(KeyboardInterrupt):
            server.run()
