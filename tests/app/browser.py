"""The App in Chromium, as a user drives it. Every wait is for a condition."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

PATIENCE_MILLISECONDS = 120_000


def chromium():
    """The system's browser if there is one. None leaves it to Playwright's own."""
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def visiting(port, size=(1500, 950), **options):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium()) as browser:
        context = browser.new_context(viewport=dict(zip(("width", "height"), size, strict=True)), **options)
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())  # The App's fonts.
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        expect.set_options(timeout=PATIENCE_MILLISECONDS)
        yield Visitor(context.new_page(), f"http://127.0.0.1:{port}")


class Visitor:
    def __init__(self, page, address):
        self.page, self.address, self.errors = page, address, []
        self.form = self.cy("operators-prompt-modal")
        self.output = self.cy("operators-prompt-view-modal")
        self.panel = page.locator(".wf-panel[aria-busy=false]")
        self.review = page.locator(".wf-review[aria-busy=false]")
        page.on("pageerror", lambda error: self.errors.append(error))
        page.add_locator_handler(page.get_by_role("button", name="Dismiss"), lambda advert: advert.click())

    def cy(self, name):
        return self.page.locator(f"[data-cy='{name}']")

    def open(self, path=""):
        self.page.goto(f"{self.address}/{path}")

    def menu(self, entry):
        self.page.locator(".wf-opener").click()
        self.page.locator(".wf-menu button", has_text=re.compile(rf"^\d?{entry}$")).click()

    @contextmanager
    def changing(self, value):
        """Wait until the server has seen a form with this value."""
        with self.page.expect_response(lambda got: "resolve-type" in got.url and value in got.request.post_data):
            yield

    def field(self, label):
        return self.form.get_by_text(label, exact=True).locator("xpath=following::input[1]")

    def fill(self, label, value):
        with self.changing(value):
            self.field(label).fill(value)
            self.field(label).press("Enter")
            self.field(label).blur()

    def execute(self, *, close=True):
        """Send the form, and give the text of its result."""
        self.form.get_by_role("button", name="Execute", exact=True).click()
        outcome = self.output.locator("[data-outcome]")
        words = outcome.inner_text()
        assert outcome.get_attribute("data-outcome") == "done", words
        expect(self.form).to_have_count(0)
        if close:
            self.output.get_by_role("button", name="Done").click()
        return words

    def expect_samples(self, count):
        expect(self.cy("entry-counts")).to_have_text(re.compile(rf"^{count:,} samples?$"))

    def press(self, key):
        """A review key that turns to another image. Gives that image's id."""
        before = self.review.get_attribute("data-sample")
        self.page.keyboard.press(key)
        expect(self.review).not_to_have_attribute("data-sample", before)
        return self.review.get_attribute("data-sample")
