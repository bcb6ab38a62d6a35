"""Helpers for tests that drive the dashboard in Chromium."""

import json
import re
import shutil
from contextlib import contextmanager

from support.helpers import skip_or_fail

from thinkworth.runner import paths
from thinkworth.runner.importing.replies import read_replies
from thinkworth.runner.service.reply_import import build_spec, save_replies
from thinkworth.runner.service.workspace import DATABASE_FILE, open_workspace

CLI_ADVICE_PATTERN = re.compile(r"(?<![\w-])--[a-z]|\bthinkworth [a-z]")
TIMEOUT_MS = 60_000
CORRECT, WRONG, UNSURE = "Answer: 7", "Answer: 5", "Answer: 7\n\nWait, maybe it is 9."

# Streamlit's state attribute remains notRunning between a click and the server's first message.
_TRACK_MESSAGES = """
window.lastSent = window.lastReceived = 0;
window.WebSocket = class extends WebSocket {
  constructor(...args) {
    super(...args);
    this.addEventListener("message", () => (window.lastReceived = performance.now()));
  }
  send(data) {
    window.lastSent = performance.now();
    super.send(data);
  }
};
for (const type of ["click", "popstate"]) addEventListener(type, () => (window.lastInput = performance.now()), true);
"""
_IS_IDLE = """() =>
  lastReceived > lastSent &&
  performance.now() - Math.max(lastReceived, window.lastInput ?? 0) > 250 &&
  document.querySelector("[data-test-script-state=notRunning] .stElementContainer") &&
  !document.querySelector("[data-stale=true], [data-testid=stSkeleton]")
"""


@contextmanager
def launch_chromium():
    """Yield the Chromium on PATH, or else Playwright's. Until it exits, its event loop blocks `asyncio.run`."""
    from playwright.sync_api import Error, expect, sync_playwright

    expect.set_options(timeout=TIMEOUT_MS)
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    # A Playwright route would also block other hosts, but it disables the HTTP cache.
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=executable, args=flags)
        except Error as error:
            skip_or_fail(f"no Chromium: install it, or run `playwright install chromium` ({error.message[:80]})")
        yield chromium
        chromium.close()


def create_context(browser):
    """Create a context that records WebSocket activity for `wait_until_idle`."""
    context = browser.new_context(viewport={"width": 1280, "height": 1000}, reduced_motion="reduce")
    context.set_default_timeout(TIMEOUT_MS)
    context.add_init_script(_TRACK_MESSAGES)
    return context


def wait_until_idle(page):
    page.wait_for_function(_IS_IDLE, polling=50)


def choose_option(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()


def type_option(page, label, option):
    wait_until_idle(page)
    combobox = page.get_by_role("combobox", name=label, exact=True)
    combobox.click()
    combobox.fill(option)
    page.get_by_role("option", name=option, exact=True).click()


def click_button(page, name):
    page.get_by_role("button", name=name).last.click()


def upload_file(page, name, content):
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/csv", "buffer": content.encode()})


def wait_until_stored(page, text):
    page.wait_for_function("text => Object.values(sessionStorage).join().includes(text)", arg=text)


def dismiss_dialog(page, script):
    """Evaluate `script`, dismiss the dialog that it must cause, and return the dialog's type."""
    with page.expect_event("dialog", timeout=10_000) as dialog:
        page.once("dialog", lambda opened_dialog: opened_dialog.dismiss())
        page.evaluate(f"void setTimeout(() => {script})")
    return dialog.value.type


def has_unload_warning(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def open_page(page, title):
    """Follow a link in the top navigation."""
    page.get_by_test_id("stTopNavLink").filter(has_text=title, visible=True).first.click()
    wait_until_idle(page)


def open_test_workspace():
    return open_workspace(paths.get_home_directory() / DATABASE_FILE)


def import_replies(workspace, responses, name="Replies"):
    """Import `responses`, which maps configuration names to lists of replies. Every expected answer is 7."""
    rows = [
        {"id": f"q{index}", "category": ("sums", "dates", "units")[index % 3], "question": f"What is item {index}?"}
        | {"answer": "7", "configuration": configuration, "response": response}
        for configuration, replies in responses.items()
        for index, response in enumerate(replies)
    ]
    replies = read_replies("\n".join(map(json.dumps, rows)).encode(), "replies.jsonl")
    return save_replies(workspace, replies, build_spec(replies, name, None))
