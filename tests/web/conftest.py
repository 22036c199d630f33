import contextlib
import logging
import shutil
import socket
import threading
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright
from werkzeug.serving import make_server

from attnjax.data.store import file_digest
from attnjax.model import saved
from attnjax.model.scorer import Scorer
from attnjax.review.workspace import Workspace
from attnjax.web import app
from attnjax.web.session import Session

TOKEN = "the-token"
# It must reach nothing but the page.
QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")
DESKTOP = {"width": 1000, "height": 640}


def while_up(served):
    """A connection that the browser opened ahead outlasts its server, and must get no answer."""
    own = served.app

    def answer(environ, start):
        if served.server and served.app is own:
            return own(environ, start)
        environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        raise ConnectionResetError

    return answer


class Served:
    """A run behind the routes, asked as the page asks."""

    def __init__(self, workdir):
        self.workdir = workdir
        self.server = None
        self._start()

    def _start(self):
        self.session = Session(Workspace(self.workdir))
        self.app = app.create(self.session, TOKEN)
        self.client = self.app.test_client()
        self.client.get(f"/?token={TOKEN}")
        self.settle()

    def listen(self, port=0):
        """For a browser. Gives the link."""
        if not self.server:
            self.server = make_server("127.0.0.1", port, while_up(self), threaded=True)
            self.port = self.server.port
            self._thread = threading.Thread(target=self.server.serve_forever, args=(0.02,))
            self._thread.start()
        return f"http://127.0.0.1:{self.port}/?token={TOKEN}"

    def stop(self):
        if self.server:
            server, self.server = self.server, None
            server.shutdown()
            self._thread.join()
        self.session.close()

    def restart(self, *, moves=False):
        """Only what is on the disk stays. If it `moves`, another program has taken its port."""
        self.stop()
        self._start()
        with socket.create_server(("127.0.0.1", self.port if moves else 0)):
            return self.listen(0 if moves else self.port)

    def ask(self, route, method="GET", status=200, /, **content):
        answer = self.client.open(f"/api/{route}", method=method, json=content)
        assert answer.status_code == status, answer.text
        return answer.json

    def settle(self):
        for job in list(self.session.jobs.values()):
            job.wait()
        return self.ask("state")

    def images(self, which="own", query=""):
        found, more = [], True
        while more:
            page = self.ask(f"{which}/images?{query}&after={found[-1]['id'] if found else ''}")
            found, more = found + page["images"], page["more"]
        return found

    def correct(self, image, which="own", status=200, *, seen=0, edit="first", **changes):
        verdict = {"label": image["label"], "boxes": [], "left_out": False} | changes
        letter = {"verdict": verdict, "reviewer": "Reviewer A", "edit": edit, "seen": seen}
        return self.ask(f"{which}/images/{image['id']}", "PUT", status, **letter)

    def verdicts(self):
        return [each.verdict for each in self.session.space.journal.latest().values()]


@pytest.fixture(scope="package", autouse=True)
def no_work_twice():
    """Most tests open the same model and the same few images, which was half of their time."""
    models, readings = {}, {}
    read_model, read_images = saved.read, Scorer.read

    def model(folder):
        files = sorted([*folder.glob("model.*"), *folder.glob("model/model.*")])
        key = tuple(map(file_digest, files))
        if key not in models or b'"policy"' not in files[0].read_bytes():  # Old runs need more.
            models[key] = read_model(folder)
        return models[key]

    def images(scorer, items):
        if not (isinstance(items, list) and len(items) == 1):
            return read_images(scorer, items)
        ((tag, pixels),) = items
        key = scorer.model, pixels.square.tobytes(), pixels.aspect
        if key not in readings:
            ((_, readings[key]),) = read_images(scorer, items)
        return [(tag, readings[key])]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("attnjax.review.workspace.saved", SimpleNamespace(read=model))
        patch.setattr(Scorer, "read", images)
        patch.setattr(logging.getLogger("werkzeug"), "disabled", True)
        yield


@pytest.fixture
def serve(tmp_path):
    """Serves a copy of a run, or the folder itself if it is the test's own."""
    with contextlib.ExitStack() as stack:

        def start(workdir):
            if not workdir.is_relative_to(tmp_path):
                workdir = shutil.copytree(workdir, tmp_path / workdir.name)
            stack.callback((served := Served(workdir)).stop)
            return served

        yield start


@pytest.fixture
def served(serve, cv_run):
    return serve(cv_run.workdir)


class Tabs:
    """One window's. A new window or tab costs as much as a test, so tests take turns with them."""

    def __init__(self, context):
        self.context = context
        self.faults = []
        self.idle = []
        context.on("weberror", lambda event: self.faults.append(event.error.stack))
        # The page's policy stops a request to any other address, and the console then says so.
        context.on("console", lambda m: "Security Policy" in m.text and self.faults.append(m.text))
        context.on("dialog", lambda dialog: dialog.accept())

    def open(self, link):
        page = self.idle.pop() if self.idle else self.context.new_page()
        page.goto(link)
        return page

    def close(self, page):
        """To the page, that is the end of its tab."""
        if page.url.startswith("http:"):
            page.evaluate("""() => {
                Storage.prototype.setItem = () => {};
                sessionStorage.clear();
                localStorage.clear();
            }""")
        page.unroute_all(behavior="ignoreErrors")
        page.goto("about:blank")
        page.set_viewport_size(DESKTOP)
        self.idle.append(page)


@pytest.fixture(scope="package")
def tabs():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in QUIET]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        yield Tabs(browser.new_context(viewport=DESKTOP))
        browser.close()


@pytest.fixture
def visit(tabs):
    """Opens a tab. A script's error, or a request to any other host, fails the test."""
    yield lambda served, step: tabs.open(f"{served.listen()}#{step}")
    for page in tabs.context.pages:
        if page not in tabs.idle:
            tabs.close(page)
    tabs.context.clear_cookies()
    faults, tabs.faults = tabs.faults, []
    assert not faults
