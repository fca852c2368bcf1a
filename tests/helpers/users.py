"""Someone who goes through the page of `aadkit listen` in a browser."""

import re

import pytest
from loopback import wait_for

expect = pytest.importorskip("playwright.sync_api").expect
SCREENS = [(768, 1024), (1366, 625)]


class User:
    def __init__(self, page, start, out, patches):
        self.page, self.start, self.out, self.patches = page, start, out, patches

    def opens(self, *options, fresh=False):
        words = ("listen", "--out", self.out, "--no-browser", *options)
        self.program, self.log = self.start(*words, fresh=fresh, patches=self.patches)
        found = wait_for(lambda: re.search(r"http://127.0.0.1:\d+/\S+", self.log.read_text()), 90)
        self.address = found[0]
        self.page.goto(self.address)

    def presses(self, name):
        """With the keyboard, so that all of it is known to work without a mouse."""
        button = self.page.get_by_role("button", name=name)
        expect(button).to_be_enabled()
        button.press("Enter")

    def sees(self, words, where="body"):
        expect(self.page.locator(where)).to_contain_text(words, use_inner_text=True)

    def connects(self):
        expect(self.page.locator("#connect-now")).to_have_attribute("aria-disabled", "false")
        self.presses(re.compile("^Connect"))
        self.sees("Connected to")

    def goes_to(self, step):
        self.page.locator("nav").get_by_role("link", name=step).press("Enter")

    def records(self, *blocks):
        for number in blocks:
            self.presses(f"Start block {number}")
            self.sees(f"Block {number}", "#blocks")

    def checks_the_fit(self, *parts):
        """Nothing runs off a laptop or a tablet, and these parts are seen without scrolling."""
        for width, height in SCREENS:
            self.page.set_viewport_size({"width": width, "height": height})
            self.page.evaluate("scrollTo(0, 0)")
            footer = self.page.locator("footer").bounding_box()
            for box in (self.page.locator(part).bounding_box() for part in parts):
                assert box["y"] + box["height"] <= (footer["y"] if footer else height)
            self.page.evaluate("scrollTo(0, 1e4)")
            assert self.page.evaluate("document.documentElement.scrollWidth") <= width
            expect(self.page.locator("#stop")).to_be_in_viewport(ratio=1)

    def sees_on_every_step(self, words, where="header"):
        for step in ("Electrodes", "Calibrate", "Listen", "Keep it", "Connect"):
            self.goes_to(step)
            self.sees(words, where)

    def no_longer_sees(self, words, where="body"):
        expect(self.page.locator(where)).not_to_contain_text(words, use_inner_text=True)

    def chooses(self, label, words):
        select = self.page.get_by_label(label)
        select.select_option(label=select.locator("option", has_text=words).first.text_content())
