"""What a person does on the page."""

import time

from playwright.sync_api import expect

expect.set_options(timeout=30_000)


def reviewing(visit, served):
    page = named(visit(served, "review"), served.images()[0])
    return signed(page)


def signed(page):
    """Each tab on a port starts with the name that was typed there last."""
    if not page.locator("#reviewer").input_value():
        type_into(page.locator("#reviewer"), "A")
    page.focus("#review-tab .viewport")
    return page


def pick(page, served, image):
    """One of the queue's first page, if none is reviewed yet."""
    page.locator("#queue button").nth(served.images().index(image)).click()
    return named(page, image)


def look_again(page):
    """As a tab does when the user comes back to it, and else within three seconds."""
    page.evaluate("dispatchEvent(new Event('focus'))")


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
    waiting = "async () => (await import('/static/work.js')).work.letters.length"
    until(page, lambda: not page.evaluate(waiting))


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


def hold(page, pattern):
    """Keeps these requests waiting, until the list that it returns is let go."""
    page.route(pattern, lambda route: held.append(route))
    return (held := [])


def let_go(page, pattern, held):
    for route in held:
        route.continue_()
    page.unroute(pattern)


def overflow(page):
    """The controls and cells that are cut off at a side, by the window or by what holds them."""
    return page.evaluate("""() => [...document.querySelectorAll("select, input, button, td, th")]
        .filter((each) => {
            const { left, right, width } = each.getBoundingClientRect();
            const frame = each.closest(".side, .panel, .card, body").getBoundingClientRect();
            const isOutside = left < frame.left || right > Math.min(frame.right, innerWidth);
            return width && (isOutside || each.scrollWidth > each.clientWidth + 1);
        }).map((each) => each.outerHTML)""")


def use_the_newest(page):
    """Whatever its card warns of."""
    card = page.locator(".run").first
    card.get_by_text("Use this model").click()
    if card.locator(".notice.error").count():
        page.click("text=Use the new one")
