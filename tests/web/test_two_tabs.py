"""Random work in two tabs. After each step, the server holds what the saving tab showed."""

import random
import re
from typing import NamedTuple

import pytest

from tests.web.gestures import look_again, press, reviewing, signed, until

# Read from the screen alone. It is null while the page is busy with anything.
SHOWN = """() => {
    const $ = (selector) => document.querySelector(selector);
    const all = (selector, read) => [...document.querySelectorAll(selector)].map(read);
    if ($("#conflict").open) return "conflict";
    if (!$("#case-name").textContent || $(".waiting") || !$("#queue li")) return null;
    return {
        name: $("#case-name").textContent,
        status: $("#saving").textContent,
        label: $("#labels :checked").value,
        boxes: all("#review-tab .box", (box) => box.ariaLabel.split("from")[1]),
        outlines: all("#review-tab .accepted path", (path) => path.getAttribute("d")),
    };
}"""
WAITING = "async () => (await import('/static/work.js')).work.letters.length"
EDITS = (["1"], ["2"], ["3"], ["b"], ["b", "ArrowLeft", "Shift+ArrowDown"], ["Tab", "Delete"])
# Each seed shuffles these.
ACTIONS = [
    *["edit"] * 15,
    *["save", "undo"] * 9,
    *["outline", "reload"] * 2,
    *["leave_out", "skip", "original", "restart", "save_with_no_server", "move"],
]


class Held(NamedTuple):
    label: str
    boxes: list
    outlines: list
    left_out: bool = False


def numbers(text):
    return [float(each) for each in re.findall(r"[\d.]+", text)]


def on_screen(shown, left_out=False):
    marks = ([numbers(each) for each in shown[kind]] for kind in ("boxes", "outlines"))
    return Held(shown["label"], *marks, left_out)


def on_disk(verdict):
    outlines = [list(ring) for (ring,) in verdict.outlines]
    return Held(verdict.label, list(map(list, verdict.boxes)), outlines, verdict.left_out)


class Clinic:
    """Two tabs on two images, and what the server must hold, going by their screens."""

    def __init__(self, visit, served, seed):
        self.served = served
        self.random = random.Random(seed)
        self.names = [image["name"] for image in served.images()[:2]]
        self.tabs = [reviewing(visit, served), reviewing(visit, served)]
        self.expected = dict.fromkeys(self.names)
        self.writers = {name: set() for name in self.names}
        self.replaced = {tab: [] for tab in self.tabs}  # By each of its writes, for Undo.
        for tab in self.tabs:
            self.list_all(tab)

    def step(self, action):
        tab, other = self.random.sample(self.tabs, 2)
        if self.shown(tab)["name"] not in self.names or self.random.random() < 0.15:
            self.open(tab, self.random.choice(self.names))
        untouched = self.shown(other)
        tab.focus("#review-tab .viewport")
        getattr(self, action)(tab)
        assert self.held() == self.expected, action
        if untouched["status"] == "Edited, not saved." and action != "move":
            assert self.shown(other) == untouched, action
        if self.random.random() < 0.5:  # Or it stays behind, as a tab that is out of sight does.
            self.catch_up(other)

    def edit(self, tab):
        press(tab, *self.random.choice(EDITS))

    def outline(self, tab):
        if self.shown(tab)["label"] != "normal":
            with tab.expect_response("**/outline"):
                press(tab, "o")
            press(tab, self.random.choice(["a", "a", "Escape", "m"]))

    def save(self, tab, key="Enter", meanwhile=lambda: None):
        # In one turn of the page, or news from the other tab could come between the two.
        tab.evaluate(f"""addEventListener("keydown", () => (window.seen = ({SHOWN})()),
            {{ capture: true, once: true }})""")
        press(tab, key)
        seen = tab.evaluate("window.seen")
        meanwhile()
        self.wrote(tab, seen["name"], on_screen(seen, key == "x"))

    def leave_out(self, tab):
        self.save(tab, "x")

    def save_with_no_server(self, tab):
        self.served.stop()
        self.save(tab, meanwhile=lambda: self.restart(tab))

    def original(self, tab):
        name = self.catch_up(tab)["name"]
        if self.expected[name]:
            tab.click("#original")
            self.wrote(tab, name, None)

    def skip(self, tab):
        press(tab, "s")

    def undo(self, tab):
        is_write = re.match("Saved|Left out|Took back", tab.locator("#last-step").text_content())
        lines = self.lines()
        press(tab, "u")
        is_kept = self.deliver(tab, self.replaced[tab][-1][0] if self.replaced[tab] else None)
        assert not (is_write and is_kept and self.lines() == lines)
        if self.lines() > lines:
            name, self.expected[name] = self.replaced[tab].pop()
            self.writers[name].add(tab)

    def reload(self, tab):
        before = self.shown(tab)
        tab.reload()
        after = self.shown(tab)
        assert before == after or before["status"] != "Edited, not saved."
        self.replaced[tab].clear()
        self.list_all(tab)

    def restart(self, tab):
        self.served.restart()
        for each in self.tabs:
            look_again(each)

    def move(self, tab):
        edited = [s for s in map(self.shown, self.tabs) if s["status"] == "Edited, not saved."]
        link = self.served.restart(moves=True)
        for each in self.tabs:
            each.goto("about:blank")
            self.replaced[each].clear()
        tab.goto(f"{link}#review")
        self.shown(tab)
        offers = tab.locator("#offers .notice")
        offered = []
        while not all(shown in offered for shown in edited):
            names = [name for name in self.names if name in offers.first.text_content()]
            count = offers.count()
            offers.first.get_by_text("Open the edits").click()
            until(tab, lambda count=count: offers.count() < count)
            self.list_all(tab)
            offered += [self.open(tab, name) for name in names]
        (other,) = set(self.tabs) - {tab}
        other.goto(f"{link}#review")
        for each in self.tabs:
            self.list_all(each)
        for name in self.names:  # The drafts may have changed hands.
            self.writers[name].update(self.tabs)

    def wrote(self, tab, name, held):
        if self.deliver(tab, name):
            self.replaced[tab].append((name, self.expected[name]))
            self.expected[name] = held
            self.writers[name].add(tab)

    def deliver(self, tab, name):
        """Says whether the tab's own version stands."""
        is_kept = True

        def is_settled():
            nonlocal is_kept
            shown = tab.evaluate(SHOWN)
            if shown == "conflict":
                assert self.writers[name] - {tab}, "a conflict with oneself"
                is_kept = self.random.random() < 0.5
                tab.click("text=Replace with mine" if is_kept else "text=Keep theirs")
            return shown not in (None, "conflict") and not tab.evaluate(WAITING)

        until(tab, is_settled)
        if not is_kept:
            self.replaced[tab] = [each for each in self.replaced[tab] if each[0] != name]
        return is_kept

    def catch_up(self, tab):
        """Whatever it calls saved or unreviewed is what the server holds."""

        def is_current():
            shown = self.shown(tab)
            held = self.expected.get(shown["name"])
            truth = {"Not reviewed yet.": held is None, "Edited, not saved.": True}
            is_as_shown = held and held == on_screen(shown, held.left_out)
            return truth.get(shown["status"], is_as_shown)

        tab.evaluate("async () => (await import('/static/server.js')).refresh()")
        assert is_current()
        return self.shown(tab)

    def shown(self, tab):
        return tab.wait_for_function(SHOWN, polling=10).json_value()

    def open(self, tab, name):
        tab.locator("#queue button", has_text=name).dispatch_event("click")
        until(tab, lambda: self.shown(tab)["name"] == name)
        return self.shown(tab)

    def list_all(self, tab):
        self.shown(tab)
        with tab.expect_response("**/images?status=&*"):
            tab.locator("#filters [name=status]").select_option("", force=True)
        until(tab, lambda: "The filter finds 72" in tab.locator("#count").text_content())
        self.shown(tab)
        signed(tab)

    def lines(self):
        return sum(each.revision for each in self.served.session.space.journal.latest().values())

    def held(self):
        latest = self.served.session.space.journal.latest().values()
        found = {each.image: each.verdict and on_disk(each.verdict) for each in latest}
        return dict.fromkeys(self.names) | found


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 9))]
)
def test_the_server_holds_what_the_saving_tab_showed(visit, served, seed):
    clinic = Clinic(visit, served, seed)
    for action in clinic.random.sample(ACTIONS, len(ACTIONS)):
        clinic.step(action)
    assert clinic.lines() >= 5
