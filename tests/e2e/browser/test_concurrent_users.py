"""Two users who write at once, and repeat visits."""

import re

import pytest
from playwright.sync_api import expect
from support.browser import choose_option
from support.dashboard_process import fork_dashboard
from support.helpers import invoke_cli, open_operator_api, sign_in, wait_until, write_stub_model, write_sums_csv

from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist
from thinkworth.runner.templates.template import CHATML

CATEGORIES = ["sums"] * 3 + ["dates"] * 5


def build_replies():
    """Yield rows in which thinking fixes every question except the last, whose replies both need review."""
    for name, is_thinking in (("off", False), ("on", True)):
        for index, category in enumerate(CATEGORIES):
            row = {"id": f"q{index}", "category": category, "configuration": name, "question": f"What is item {index}?"}
            reasoning = f"pondering{index}" if is_thinking else ""
            yield row | {"answer": "4", "response": f"Answer: {4 if is_thinking else 5}", "reasoning": reasoning}
        unsure_reply = {"id": "name", "category": "dates", "question": "Who led?", "answer": "Mikhail Gorbachev"}
        yield unsure_reply | {"configuration": name, "response": "Answer: Michail Gorbatschow"}


@pytest.fixture
def save_run(write_reply_file):
    return lambda: invoke_cli("score", write_reply_file(build_replies()), "--save")


@pytest.fixture
def url(tab, save_run):
    save_run()
    with fork_dashboard(tab) as base_url:
        yield base_url


@pytest.fixture
def second_tab(other_context, url):
    sign_in(other_context, url, "Binh", "editor")
    return other_context.new_page()


def fetch_report():
    with open_operator_api() as api:
        return api.post("/runs/1/report").json()


@pytest.mark.soak
def test_concurrent_decisions_and_criteria_conflict_and_empty_limit_is_cleared(tab, second_tab, url):
    for page, choice, reason in ((tab, "on", "More accurate"), (second_tab, "off", "Cheaper")):
        page.goto(f"{url}/results?run=1")
        page.get_by_role("button", name="Record decision").click()
        page.get_by_label("Because").fill(reason)
        choose_option(page, "We will use", choice)
    second_tab.get_by_role("button", name="Record", exact=True).click()
    expect(second_tab.get_by_text('Binh chose "off"')).to_be_visible()
    tab.get_by_role("button", name="Record", exact=True).click()
    expect(tab.get_by_text('Binh has since recorded "off"')).to_be_visible()
    assert fetch_report()["decision"]["who"] == "Binh"
    tab.get_by_role("button", name="Record", exact=True).click()
    expect(tab.get_by_text('chose "on"')).to_contain_text("More accurate")

    for page, field in ((tab, "p95 wait limit"), (second_tab, "Price of a machine-hour")):
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Set what is worth it").click()
        page.get_by_label(field).fill("30")
    limits = {
        "p95 wait limit": "longest_wait_s",
        "Lowest acceptable accuracy": "accuracy_floor",
        "Price of a machine-hour": "hourly_price",
    }
    for label in limits:
        second_tab.get_by_label(label).fill("30")
    second_tab.get_by_role("button", name="Apply for everyone").click()
    wait_until(lambda: fetch_report()["spec"]["criteria"]["hourly_price"] == 30)
    tab.get_by_role("button", name="Apply for everyone").click()
    expect(tab.get_by_text("somebody else has changed the criteria")).to_be_visible()

    second_tab.reload()
    second_tab.get_by_role("button", name="Set what is worth it").click()
    for label in limits:
        expect(second_tab.get_by_label(label)).to_have_value("30")
        second_tab.get_by_label(label).fill("")
    second_tab.get_by_role("button", name="Apply for everyone").click()
    wait_until(lambda: fetch_report()["spec"]["criteria"]["hourly_price"] is None, 30)
    assert [fetch_report()["spec"]["criteria"][name] for name in limits.values()] == [None] * 3


@pytest.mark.soak
def test_stale_override_and_demoted_editor_report_unsaved_write(tab, second_tab, url, tmp_path):
    save_allowlist(Allowlist(models=[str(write_stub_model(tmp_path / "judge.gguf", CHATML.text))]))
    with open_operator_api() as api:
        (member,) = (member for member in api.get("/people").json() if member["name"] == "Binh")
        for path, popover_label, button_label in (
            ("results", "Record decision", "Record"),
            ("review", None, "Rescore"),
            ("review", "Accept as an answer", "Accept everywhere"),
            ("review", "Ask a model", "Judge 2 answers"),
            ("", "Import a run", "Import"),
        ):
            second_tab.goto(f"{url}/{path}")
            if popover_label:
                second_tab.get_by_role("button", name=popover_label).click()
            button = second_tab.get_by_role("button", name=re.compile(f"{button_label}$")).last
            expect(button).to_be_visible()
            api.put(f"/people/{member['id']}", params={"role": "viewer"}).raise_for_status()
            button.click()
            expect(second_tab.get_by_text("You are now a viewer")).to_be_visible()
            expect(second_tab.get_by_test_id("stException")).to_have_count(0)
            api.put(f"/people/{member['id']}", params={"role": "editor"}).raise_for_status()
        assert fetch_report()["decision"] is None
        assert (api.get("/runs/1/accepted-answers").json(), api.get("/judge").json()) == ([], None)

    judge_tab, accept_tab = tab.context.new_page(), tab.context.new_page()
    for page in (tab, judge_tab, accept_tab, second_tab):
        page.goto(f"{url}/review?run=1")
        expect(page.get_by_role("button", name="Right")).to_be_visible()
    second_tab.get_by_role("button", name="Right").click()
    expect(second_tab.get_by_text("Nothing is left to review")).to_be_visible()
    tab.get_by_role("button", name="Wrong").click()
    expect(tab.get_by_text('Binh has since changed that answer to "Correct"')).to_be_visible()
    judge_tab.get_by_role("button", name="Ask a model").click()
    judge_tab.get_by_role("button", name="Judge 2 answers").click()
    expect(judge_tab.get_by_test_id("stToast")).to_contain_text("there is nothing to judge")
    accept_tab.get_by_role("button", name="Accept as an answer").click()
    accept_tab.get_by_label("Add to the key").fill("Gorbatschow")
    accept_tab.get_by_role("button", name="Accept everywhere").click()
    expect(accept_tab.get_by_role("button", name="Accepted answers (1)")).to_be_visible()
    with open_operator_api() as api:
        assert api.get("/runs/1/accepted-answers").json()[0]["answer"] == "Gorbatschow"


def test_filters_reset_on_navigation_and_search_covers_reasoning(tab, url):
    tab.goto(f"{url}/results?run=1")
    tab.get_by_role("link", name="Fixed 3").click()
    expect(tab.get_by_text("3 questions.")).to_be_visible()
    tab.get_by_placeholder("Search").fill("pondering1")
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("1 question.")).to_be_visible()
    tab.get_by_role("link", name="Results").click()
    tab.get_by_role("link", name="Fixed 8").click()
    expect(tab.get_by_text("8 questions.")).to_be_visible()
    tab.go_back()
    tab.get_by_role("link", name="Fixed 5").click()
    expect(tab.get_by_text("5 questions.")).to_be_visible()
    expect(tab.get_by_text("q3 · dates")).to_be_visible()


def test_selected_set_survives_concurrent_upload_and_missing_set_warns(tab, url, tmp_path):
    def upload_set(name):
        with open_operator_api() as api:
            content = write_sums_csv(tmp_path / name, 3).read_bytes()
            api.post("/question-sets/import", params={"filename": name}, content=content).raise_for_status()

    upload_set("ours.csv")
    tab.goto(f"{url}/new?questions=gone@1")
    expect(tab.get_by_text("Choose the questions.")).to_be_visible()
    choose_option(tab, "Questions", "ours")
    upload_set("theirs.csv")
    tab.get_by_role("button", name="How long will it take?").click()
    expect(tab.get_by_text("6 answers.")).to_be_visible()


def test_deep_link_survives_sign_in_and_run_list_polls(other_context, url, save_run):
    with open_operator_api() as api:
        page = other_context.new_page()
        page.goto(f"{url}/answers?run=1&search=item%202")
        page.goto(url + api.post("/people", params={"name": "Chi", "role": "viewer"}).json()["path"])
        page.get_by_role("button", name="Sign in as Chi").click()
        expect(page.get_by_text("q2 · sums")).to_be_visible()

        page.get_by_role("link", name="Runs").click()
        expect(page.get_by_text("Run 1: ")).to_be_visible()
        save_run()
        expect(page.get_by_text("Run 2: ")).to_be_visible()
