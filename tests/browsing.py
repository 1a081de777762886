"""Using the console in a browser, by keyboard alone."""

import pytest


def submit(page):
    with page.expect_navigation():
        page.keyboard.press("Enter")


def reach(page, name):
    """With the Tab key alone."""
    has_focus = """name => {
        const focused = document.activeElement;
        const label = focused.ariaLabel || focused.labels?.[0]?.innerText || focused.innerText;
        return focused.tagName !== "BODY" && label.trim().startsWith(name);
    }"""
    for _ in range(100):
        page.keyboard.press("Tab")
        if page.evaluate(has_focus, name):
            return
    pytest.fail(f"the Tab key does not reach {name}")


def use(page, name):
    reach(page, name)
    submit(page)


def fill(page, name, text):
    reach(page, name)
    page.keyboard.type(text)


def shown(page):
    return page.locator("main").inner_text()
