"""Change history, withdrawal, revocation, and run renaming and deletion, with two users."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.browser import open_test_workspace
from support.dashboard_process import fork_dashboard
from support.helpers import invoke_cli, open_operator_api, sign_in

from thinkworth.runner.importing.replies import read_replies
from thinkworth.runner.service.reply_import import build_spec, save_replies

TIMESTAMP_PATTERN = r"\d\d \w{3} \d{4}, \d\d:\d\d \S+"


@pytest.fixture
def url(tab):
    """Serve the example as run 1, whose chatml configuration has a fault, and runs 2 and 3 with a disputed answer."""
    row = {"id": "price", "question": "What did the order cost?", "answer": "1100", "response": "Answer: 1200"}
    content = "\n".join(json.dumps(row | {"configuration": name}) for name in ("off", "on"))
    replies = read_replies(content.encode(), "replies.jsonl")
    with open_test_workspace() as workspace:
        workspace.submission.load_example()
        for name in ("March", "April"):
            save_replies(workspace, replies, build_spec(replies, name, None))
    with fork_dashboard(tab) as base_url:
        yield base_url


@pytest.fixture
def second_tab(other_context, url):
    sign_in(other_context, url, "Binh", "editor")
    return other_context.new_page()


def click_exact_button(page, name):
    page.get_by_role("button", name=re.compile(rf"(^| ){re.escape(name)}$")).first.click()


def expect_history_entry(page, author, summary):
    expect(page.get_by_text(re.compile(rf"{TIMESTAMP_PATTERN} · {author}\s+{summary}"))).to_be_visible()


@pytest.mark.soak
def test_history_shows_decisions_criteria_and_revocations_to_viewers(tab, second_tab, url):
    second_tab.goto(f"{url}/results?run=1")
    click_exact_button(second_tab, "Record decision")
    second_tab.get_by_label("Because").fill("It is what we ship")
    expect(second_tab.get_by_text("This configuration has a fault")).to_have_count(0)
    second_tab.get_by_role("combobox", name="We will use").click()
    second_tab.get_by_role("option", name="chatml").click()
    expect(second_tab.get_by_text("This configuration has a fault")).to_be_visible()
    click_exact_button(second_tab, "Record anyway")
    expect(second_tab.get_by_text('Binh chose "chatml')).to_contain_text("It is what we ship")
    second_tab.reload()  # closing the popover would start a rerun that races the next writes
    expect(second_tab.get_by_role("button", name="Withdraw")).to_be_visible()

    with open_operator_api() as api:
        name = api.get("/runs/1/spec").json()["configurations"][0]["name"]
        api.put("/runs/1/decision", json={"configuration": name, "who": "Chi"}).raise_for_status()
        api.put("/runs/1/criteria", json={"margin": 0.1, "longest_wait_s": 30}).raise_for_status()
    click_exact_button(second_tab, "Withdraw")
    expect(second_tab.get_by_text("Nothing was saved: Chi has since recorded")).to_be_visible()
    expect(second_tab.get_by_text("Chi chose").first).to_be_visible()
    click_exact_button(second_tab, "Withdraw")
    expect(second_tab.get_by_role("button", name="Withdraw")).to_have_count(0)

    for page in (tab, second_tab):
        page.goto(f"{url}/review?run=2&view=Keys")
        expect(page.get_by_role("button", name="They are wrong")).to_be_visible()
    click_exact_button(second_tab, "Accept this answer")
    click_exact_button(second_tab, "Accepted answers (1)")
    click_exact_button(tab, "They are wrong")
    expect(tab.get_by_text("another user has since resolved that disputed answer")).to_be_visible()
    second_tab.get_by_role("button", name="Revoke").click()
    expect(second_tab.get_by_text("will stop counting as right")).to_be_visible()
    with open_operator_api() as api:
        assert len(api.get("/runs/2/accepted-answers").json()) == 1
        click_exact_button(second_tab, "Revoke everywhere")
        expect(second_tab.get_by_role("button", name="Accepted answers (0)")).to_be_visible()
        assert api.get("/runs/3/accepted-answers").json() == []
    second_tab.get_by_text("History", exact=True).click()
    expect_history_entry(second_tab, "Binh", 'Question price: revoked the answer "1200", which Binh accepted')

    sign_in(tab.context, url, "Vi", "viewer")
    tab.goto(f"{url}/results?run=1")
    expect(tab.get_by_text("Gain worth paying for: 10 points · p95 wait limit: 30 s")).to_be_visible()
    tab.get_by_text("History", exact=True).click()
    expect_history_entry(tab, "Binh", "Withdrew the decision for .*, which Chi chose")
    expect_history_entry(tab, ".+", "Changed the criteria. Gain worth paying for: 5 points → 10 points")
    expect_history_entry(tab, "Chi", r"Decided on .*\s+This replaced .*which Binh chose .*: It is what we ship")


@pytest.mark.soak
def test_rename_and_delete_run_open_in_another_session(tab, second_tab, url):
    second_tab.goto(f"{url}/results?run=3")
    click_exact_button(second_tab, "Record decision")
    second_tab.get_by_label("Because").fill("Not submitted yet")

    tab.goto(url)
    tab.get_by_role("button", name="Rename").first.click()
    expect(tab.get_by_label("New name")).to_have_value("April")
    tab.get_by_label("New name").fill("*May*")
    invoke_cli("rename", 3, "June")
    expect(tab.get_by_text("Run 3: June")).to_be_visible()
    click_exact_button(tab, "Save name")
    expect(tab.get_by_text('has since been renamed to "June"')).to_be_visible()
    click_exact_button(tab, "Save name")
    expect(tab.get_by_text("Run 3: *May*")).to_be_visible()
    expect(tab.get_by_label("New name")).to_have_count(0)
    expect(second_tab.get_by_role("combobox", name="Run", exact=True)).to_have_value("Run 3: *May*")
    expect(second_tab.get_by_label("Because")).to_have_value("Not submitted yet")

    tab.get_by_role("button", name="Delete").first.click()
    expect(tab.get_by_text("permanently removes its 2 answers")).to_be_visible()
    click_exact_button(tab, "Delete run 3")
    expect(tab.get_by_text("Deleted run 3")).to_be_visible()
    expect(tab.get_by_text("Run 3: ")).to_have_count(0)
    expect(second_tab.get_by_text("There is no run 3")).to_be_visible()
    expect(second_tab.locator(".headline")).to_have_count(0)

    pages = [second_tab, second_tab.context.new_page(), second_tab.context.new_page()]
    for page, path in zip(pages, ("answers?run=2", "review?run=2", "compare?before=2&after=1"), strict=True):
        page.goto(f"{url}/{path}")
        expect(page.get_by_role("combobox").first).to_have_value("Run 2: March")
    assert "Deleted run 2" in invoke_cli("delete", 2, "--yes").stderr
    for page in pages:
        expect(page.get_by_text(re.compile("There is no run 2|Comparing takes two runs"))).to_be_visible()
    expect(tab.get_by_text("Run 2: ")).to_have_count(0)
    expect(tab.get_by_text("Run 1: ")).to_be_visible()
