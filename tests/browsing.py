"""Using the console in a browser, by keyboard alone."""

import pytest


def submit(page):
    with page.expect_navigation():
        page.keyboard.press("Enter")


def reach(page, name):
    """With the Tab key alone."""
    label = "(e => e.ariaLabel || e.labels?.[0]?.innerText || e.innerText)(document.activeElement)"
    for _ in range(100):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.tagName") != "BODY" and page.evaluate(label).strip().startswith(name):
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
