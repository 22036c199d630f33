import contextlib
import shutil
import threading

import pytest
from playwright.sync_api import sync_playwright
from werkzeug.serving import make_server

from attnjax.review.workspace import Workspace
from attnjax.web import app
from attnjax.web.session import Session

TOKEN = "the-token"
# It must reach nothing but the page.
QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


class Served:
    """A run behind the routes, asked as the page asks."""

    def __init__(self, workdir):
        self.workdir = workdir
        self.session = Session(Workspace(workdir))
        self.app = app.create(self.session, TOKEN)
        self.client = self.app.test_client()
        self.client.get(f"/?token={TOKEN}")
        self.settle()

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


@pytest.fixture
def serve(tmp_path):
    """Serves a copy of a run, or the folder itself if it is the test's own."""
    with contextlib.ExitStack() as stack:

        def start(workdir):
            if not workdir.is_relative_to(tmp_path):
                workdir = shutil.copytree(workdir, tmp_path / workdir.name)
            stack.callback((served := Served(workdir)).session.close)
            return served

        yield start


@pytest.fixture
def served(serve, cv_run):
    return serve(cv_run.workdir)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in QUIET]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def visit(browser):
    """Opens a page. A script's error, or a request to any other address, fails the test."""
    faults = []
    with contextlib.ExitStack() as stack:

        def open_page(served, step, **options):
            server = make_server("127.0.0.1", 0, served.app, threaded=True)
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
            home = f"http://127.0.0.1:{server.port}/"
            page = stack.enter_context(browser.new_context(**options)).new_page()
            page.on("pageerror", lambda error: faults.append(error.stack))
            page.on("request", lambda r: home in r.url or faults.append(r.url))
            page.goto(f"{home}?token={TOKEN}#{step}")
            return page

        yield open_page
    assert not faults
