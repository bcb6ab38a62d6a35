"""One Chromium and two contexts per module, so that its tests share the browser's caches."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import LocatorAssertions
from support.browser import create_context, launch_chromium
from tenacity import retry, retry_if_exception_message, stop_after_delay, wait_fixed


@pytest.fixture(scope="module")
def contexts():
    with launch_chromium() as browser:
        yield create_context(browser), create_context(browser)


def isolate_context(context):
    """Yield `context`, then reset it, and fail the test if it requested a host other than 127.0.0.1."""
    external_urls = []

    def record_request(request):
        if request.url.startswith("http") and urlsplit(request.url).hostname != "127.0.0.1":
            external_urls.append(request.url)

    context.on("request", record_request)
    yield context
    context.remove_listener("request", record_request)
    for page in context.pages:
        page.close()
    context.clear_cookies()
    assert not external_urls


@pytest.fixture
def owner_context(contexts):
    yield from isolate_context(contexts[0])


@pytest.fixture
def other_context(contexts):
    """The browser context of a second user."""
    yield from isolate_context(contexts[1])


@pytest.fixture
def tab(owner_context):
    return owner_context.new_page()


@pytest.fixture(autouse=True)
def stale_element_retry(monkeypatch):
    """Retry an assertion whose locator matches twice: during a rerun, a moved element has a stale copy."""
    condition = retry_if_exception_message(match="(?s).*strict mode violation")
    add_retry = retry(retry=condition, stop=stop_after_delay(15), wait=wait_fixed(0.1), reraise=True)
    for name in ("to_be_visible", "to_have_value", "to_have_text", "to_contain_text"):
        monkeypatch.setattr(LocatorAssertions, name, add_retry(getattr(LocatorAssertions, name)))
