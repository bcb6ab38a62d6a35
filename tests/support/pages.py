"""Helpers for tests that run a page in Streamlit's AppTest."""

from streamlit.testing.v1 import AppTest


def _render_page(url_path):
    import streamlit as st

    from thinkworth.pages import navigation
    from thinkworth.pages.page_state import render_write_errors
    from thinkworth.pages.session import catch_user_errors, get_current_user

    # AppTest can open only the default page, since it cannot switch to a page that is a function.
    pages = {path: st.Page(render, url_path=path, default=path == url_path) for path, *_, render in navigation.PAGES}
    st.session_state["pages"] = pages
    with catch_user_errors():
        render_write_errors(get_current_user().role)
        st.navigation(list(pages.values())).run()


def run_page(url_path, **query):
    page = AppTest.from_function(_render_page, args=[url_path], default_timeout=60)
    page.query_params.update({name: str(value) for name, value in query.items()})
    assert not page.run().exception, page.exception
    return page


def find_button(page, label):
    return next(button for button in page.button if button.label == label)
