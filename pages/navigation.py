"""Page routing: the entry point of every script run."""

import streamlit as st

from thinkworth.pages import answers, new_run, users
from thinkworth.pages.assets import ASSET_DIRECTORY, mount_script
from thinkworth.pages.compare import page as compare
from thinkworth.pages.page_state import enter_page, render_write_errors, rerun_on_reconnect
from thinkworth.pages.questions import page as questions
from thinkworth.pages.results import page as results
from thinkworth.pages.review import page as review
from thinkworth.pages.runs import page as runs
from thinkworth.pages.session import catch_user_errors, get_current_user
from thinkworth.pages.templates import page as templates

# URL path, title, icon and render function. The first entry is the home page.
PAGES = [
    ("runs", "Runs", "list_alt", runs.render_page),
    ("new", "New run", "add_circle", new_run.render_page),
    ("results", "Results", "insights", results.render_page),
    ("answers", "Answers", "forum", answers.render_page),
    ("review", "Review", "rule", review.render_page),
    ("compare", "Compare", "compare_arrows", compare.render_page),
    ("questions", "Questions", "quiz", questions.render_page),
    ("templates", "Templates", "data_object", templates.render_page),
    ("people", "People", "group", users.render_page),
]


def render_app() -> None:
    st.set_page_config(page_title="Thinkworth", page_icon=str(ASSET_DIRECTORY / "icon.svg"), layout="wide")
    st.logo(str(ASSET_DIRECTORY / "logo.svg"), size="large")
    st.html(ASSET_DIRECTORY / "style.css")
    mount_script("app")
    pages = st.session_state["pages"] = {
        path: st.Page(render, title=title, icon=f":material/{icon}:", url_path=path, default=not index)
        for index, (path, title, icon, render) in enumerate(PAGES)
    }
    current_page = st.navigation(list(pages.values()), position="top")
    enter_page(current_page.url_path)
    rerun_on_reconnect()
    with catch_user_errors():
        render_write_errors(get_current_user().role)
        current_page.run()
