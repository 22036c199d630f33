"""What a person does on the page."""

import time

from playwright.sync_api import expect

expect.set_options(timeout=30_000)


def reviewing(visit, served, **options):
    page = visit(served, "review", **options)
    type_into(page.locator("#reviewer"), "Reviewer A")
    return named(page, served.images()[0])


def named(page, image):
    expect(page.locator("#case-name")).to_have_text(image["name"])
    page.focus("#review-tab .viewport")
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def type_into(field, text):
    """Key by key, as a person does: Playwright's `fill` sends no keys."""
    field.click()
    field.page.keyboard.type(text)
    expect(field).to_have_value(text)


def on_screen(page, x, y):
    """Of a pixel in a 48 × 40 image."""
    shown = page.locator("#review-tab .picture").bounding_box()
    return shown["x"] + x / 48 * shown["width"], shown["y"] + y / 40 * shown["height"]


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=2)
    page.mouse.up()


def until(page, holds):
    """Waits for something outside the page, while the page's requests go on."""
    end = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < end
        page.wait_for_timeout(20)


def settle(page):
    """Waits until the server has every correction that the page has sent."""
    until(
        page,
        lambda: (
            not page.evaluate("Object.keys(localStorage).some(key => key.startsWith('attnjax/'))")
        ),
    )


def save(page):
    name = page.locator("#case-name").text_content()
    press(page, "Enter")
    expect(page.locator("#case-name")).not_to_have_text(name)
    settle(page)


def unmark(page):
    """Deletes the boxes that the image came with."""
    for _ in range(page.locator("#review-tab .box").count()):
        page.focus("#review-tab .viewport")
        press(page, "Tab", "Delete")
    expect(page.locator("#review-tab .box")).to_have_count(0)
    page.focus("#review-tab .viewport")


def cut_off(page):
    """Returns once requests really fail: the browser may let one more through at first."""
    page.route("**/api/**", lambda route: route.abort())
    page.evaluate("async () => { while (await fetch('/api/state').catch(() => null)); }")
