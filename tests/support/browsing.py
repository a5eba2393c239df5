"""Small steps on the replay page, for the tests that drive Chromium."""

from playwright.sync_api import expect

WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 700}


def at_step(page, seq):
    expect(page.locator("#position")).to_contain_text(f"#{seq} ")


def copied(page, block):
    block.get_by_role("button", name="Copy").click()
    expect(block.get_by_role("button", name="Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2
