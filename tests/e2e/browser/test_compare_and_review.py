"""The Compare and Review pages."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.browser import CORRECT, UNSURE, WRONG, choose_option, import_replies, open_test_workspace, wait_until_idle
from support.dashboard_process import fork_dashboard
from support.fake_server import make_reply, run_fake_server
from support.helpers import invoke_cli, sign_in
from support.open_ended_runs import store_judged_run

from thinkworth.db import runs
from thinkworth.runner.runs.spec import Configuration, TemplateChoice

# Simulates the second half of a double press, which arrives just after the next item has rendered.
PRESS_WHEN_BUTTONS_CHANGE = """() => {
  const readKey = () => document.querySelector('[class*="st-key-label_"]')?.className.match(/st-key-\\S+/)[0];
  const oldKey = readKey();
  const timer = setInterval(() => {
    if ([oldKey, undefined].includes(readKey())) return;
    clearInterval(timer);
    for (const type of ["keydown", "keyup"]) {
      document.body.dispatchEvent(new KeyboardEvent(type, { key: "b", code: "KeyB", keyCode: 66, bubbles: true }));
    }
  }, 100);
}"""


def save_renamed_run(workspace, prefix, responses):
    """Save a run whose configurations are named `prefix` plus the thinking mode, the key in `responses`."""
    run_id = import_replies(workspace, responses)
    configurations = tuple(
        Configuration(name=f"{prefix} {mode}", template=TemplateChoice(), thinking=mode) for mode in responses
    )
    spec = workspace.runs.get_spec(run_id).model_copy(update={"configurations": configurations})
    runs.update_run(workspace.store, run_id, spec=spec.model_dump_json())


@pytest.mark.soak
def test_compare_keeps_pair_and_shares_overrides_of_identical_replies(tab, other_context):
    with open_test_workspace() as workspace:
        responses = {"off": [UNSURE] + [WRONG] * 19, "on": [CORRECT] * 20}
        import_replies(workspace, responses)
        import_replies(workspace, responses)
        import_replies(workspace, {"on": [WRONG] * 20, "off": responses["off"]})
        import_replies(workspace, {"off": responses["off"], "on": [UNSURE] * 20})
        save_renamed_run(workspace, "old", {"off": responses["off"], "on": responses["on"]})
        save_renamed_run(workspace, "new", {"off": responses["off"], "on": responses["on"]})
        save_renamed_run(workspace, "newest", {"on": [WRONG] * 20, "off": responses["off"]})
    with fork_dashboard(tab) as url:
        sign_in(other_context, url, "Binh", "editor")
        (second_tab := other_context.new_page()).goto(f"{url}/review?run=1")
        second_tab.get_by_role("button", name="Right").click()
        expect(second_tab.get_by_text("Nothing is left to review")).to_be_visible()

        tab.goto(f"{url}/compare?before=1&after=2")
        tab.get_by_role("link", name="Details").first.click()
        expect(tab.get_by_text("Identical replies get one override here, which changes 1 outcome")).to_be_visible()
        choose_option(tab, "After", "Run 3")
        for label in ("From, in run 1", "To, in run 3"):
            expect(tab.get_by_role("combobox", name=label)).to_have_value("off")
        wait_until_idle(tab)
        expect(tab.get_by_text("0 fixed and 0 broke")).to_be_visible()

        choose_option(tab, "After", "Run 4")
        expect(tab.get_by_text("Review the unsure answers before comparing: -100 points")).to_be_visible()
        expect(tab.get_by_text("Review first")).to_be_visible()
        wait_until_idle(tab)
        choose_option(tab, "To, in run 4", "on")
        expect(tab.locator(".headline")).to_contain_text("Review the unsure answers")
        expect(tab.get_by_role("combobox", name="From, in run 1")).to_have_value("off")

        tab.goto(f"{url}/compare?before=5&after=6")
        tab.get_by_role("link", name="Details").first.click()
        tab.wait_for_url("**to=new*off*")
        wait_until_idle(tab)
        choose_option(tab, "After", "Run 7")  # The regressed pair, "on", is the default.
        expect(tab.get_by_role("combobox", name="To, in run 7")).to_have_value("newest off")
        expect(tab.get_by_role("combobox", name="From, in run 5")).to_have_value("old off")
        wait_until_idle(tab)
        choose_option(tab, "Before", "Run 6")
        expect(tab.get_by_role("combobox", name="From, in run 6")).to_have_value("new off")
        expect(tab.get_by_role("combobox", name="To, in run 7")).to_have_value("newest off")


def test_scored_file_is_reviewed_in_browser(tab, reply_rows, write_reply_file):
    no_reply = make_reply('{"verdict": "no"}')
    with fork_dashboard(tab, has_worker=True) as url, run_fake_server(lambda body: no_reply) as server:
        invoke_cli("score", write_reply_file(reply_rows), "--save")
        tab.goto(f"{url}/review?run=1&question=pumps")
        expect(tab.get_by_text("Settles 2 identical answers")).to_be_visible()
        assert "secret plan" not in tab.content()
        tab.get_by_role("button", name="Right").click()
        tab.get_by_role("button", name="Marked (2)").click()
        tab.get_by_role("button", name="Change score").first.click()
        tab.get_by_role("button", name="Undo").click()
        expect(tab.get_by_role("button", name="Unsure answers (1)")).to_be_visible()
        result = invoke_cli("judge", "1", "--server", server.url, "--json")
        assert json.loads(result.stdout)["wrong"] == 1


def read_question(page):
    """Wait until the label buttons accept input, and return the displayed question's id."""
    wait_until_idle(page)
    expect(page.locator('[class*="st-key-label_"]:not([inert])')).to_have_count(3)
    return re.search(r"(q\d+) · general", page.get_by_test_id("stMain").inner_text())[1]


def test_sample_is_labelled_by_keyboard(tab, other_context):
    with open_test_workspace() as workspace:
        store_judged_run(workspace, 30)
    with fork_dashboard(tab) as url:
        tab.goto(f"{url}/review?run=1")
        first_question = read_question(tab)
        assert not re.search("secret plan|-config|the-judge", tab.content())
        tab.keyboard.down("a")
        expect(tab.get_by_text("1 of 30 questions labelled")).to_be_visible()
        second_question = read_question(tab)
        tab.keyboard.down("a")  # The key is still held, so this is an auto-repeat.
        tab.keyboard.up("a")

        sign_in(other_context, url, "Binh", "editor")
        (second_tab := other_context.new_page()).goto(f"{url}/review?run=1")
        assert read_question(second_tab) not in (first_question, second_question)
        second_tab.evaluate(PRESS_WHEN_BUTTONS_CHANGE)
        second_tab.keyboard.press("t")
        expect(second_tab.get_by_text("1 more will count once")).to_be_visible()

        tab.reload()
        assert read_question(tab) == second_question
        tab.keyboard.press("u")
        expect(tab.get_by_text("0 of 30 questions labelled")).to_be_visible()
        assert read_question(tab) == first_question
        expect(tab.get_by_role("button", name="Undo")).to_be_disabled()
        rows = tab.request.get(f"{url}/api/runs/1/preferences").json()
        assert [(row["who"], row["winner"]) for row in rows if not row["by_model"]] == [("Binh", "tie")]
