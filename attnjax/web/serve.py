"""`attnjax.serve`: the local page, from its start to a clean end."""

import contextlib
import errno
import functools
import os
import secrets
import threading
import webbrowser
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from huggingface_hub import constants as hub

from attnjax import runs
from attnjax.errors import InputError, require
from attnjax.review.workspace import Workspace
from attnjax.runtime import cache, console, storage

_HOST = "127.0.0.1"
_USUAL_PORT = 8642


def serve(
    run: str | os.PathLike[str] | runs.Run, port: int | None = None, *, open_browser: bool = True
) -> None:
    """Opens a local page to try a model, correct it and retrain. It returns after Ctrl-C.

    Args:
        run: A run folder, or its model/ folder alone.
        port: By default, the run's last one or else 8642. With 0, any that is free.
        open_browser: If it is false, the link is only printed.
    """
    waitress, _ = (require(module, "attnjax serve") for module in ("waitress", "flask"))
    from attnjax.web import app, session, trials

    if not 0 <= (port or 0) < 2**16:
        raise InputError(f"--port is {port}; it must be from 0 to 65535.")
    space = Workspace(runs.folder_of(run))
    token = secrets.token_urlsafe(32)
    with _offline(), contextlib.closing(session.Session(space)) as opened:
        create = functools.partial(
            waitress.create_server,
            app.create(opened, token),
            host=_HOST,
            threads=12,
            max_request_body_size=trials.MAX_BYTES + 1,
        )
        server = _listening(create, port, cache.folder("ports") / space.key)
        link = f"http://{_HOST}:{server.effective_port}/?token={token}"
        console.say(f"Open {link}")
        console.say(f"Corrections are kept in {space.folder}. Ctrl-C stops the server.")
        if space.choices.model:
            console.say(f"As chosen on the page, the model is {space.path(space.choices.model)}.")
        if open_browser:
            # A text browser returns only when it is closed, and it is waiting for this server.
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
        with contextlib.closing(server), contextlib.suppress(KeyboardInterrupt):
            server.run()


@contextlib.contextmanager
def _offline() -> Iterator[None]:
    """No request leaves the machine while the page is served, in a retraining either."""
    before = hub.HF_HUB_OFFLINE
    hub.HF_HUB_OFFLINE = True
    try:
        yield
    finally:
        hub.HF_HUB_OFFLINE = before


def _listening(create: Callable[..., Any], asked: int | None, memory: Path) -> Any:
    """On the run's last port if it may, so that tabs which are still open go on working."""
    text = memory.read_text() if memory.is_file() else ""
    last = [int(text)] if text.isdecimal() else []
    for port in [asked] if asked else [*last, *[_USUAL_PORT] * (asked is None), 0]:
        try:
            server = create(port=port)
        except OSError as error:
            cause = "is in use" if error.errno == errno.EADDRINUSE else "cannot be used"
            continue
        storage.write_bytes(memory, str(server.effective_port).encode())
        return server
    raise InputError(f"Port {port} {cause}. Choose another --port, or 0 for any.")
