"""Start, cancel, resume, a server's template and judging, through the pages against a real llama-server."""

import re

import psutil
from playwright.sync_api import expect
from support.browser import (
    CLI_ADVICE_PATTERN,
    CORRECT,
    UNSURE,
    choose_option,
    import_replies,
    open_page,
    open_test_workspace,
    wait_until_idle,
)
from support.dashboard_process import fork_dashboard
from support.helpers import open_operator_api, run_llama_server, sign_in, wait_until, write_sums_csv

from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist
from thinkworth.runner.templates.template import CHATML

QUESTION_COUNT = 8
SYSTEM_TURN = "<|im_start|>system\nYou work at the harbour.<|im_end|>\n"


def is_server(process, template):
    return process.name().startswith("llama-server") and str(template) in process.cmdline()


def test_template_start_cancel_resume_and_judging(tab, other_context, tmp_path, llama_binary, small_model):
    (template := tmp_path / "harbour.jinja").write_text(SYSTEM_TURN + CHATML.text)
    with open_test_workspace() as workspace:
        import_replies(workspace, {"off": [UNSURE, CORRECT], "on": [CORRECT, CORRECT]})
    flags = ("--jinja", "--chat-template-file", template, "--parallel", 1, "--ctx-size", 2048)
    with (
        run_llama_server(llama_binary, small_model, *flags) as server_url,
        fork_dashboard(tab, has_worker=True) as url,
        open_operator_api() as api,
    ):
        (server,) = (child for child in psutil.Process().children(recursive=True) if is_server(child, template))
        save_allowlist(Allowlist(models=[], servers=[server_url]))
        content = write_sums_csv(tmp_path / "sums.csv", QUESTION_COUNT).read_bytes()
        api.post("/question-sets/import", params={"filename": "sums.csv"}, content=content).raise_for_status()

        tab.goto(f"{url}/templates?show=server:+{server_url}&conversation=plain")
        expect(tab.locator(".tw-prompt")).to_contain_text("You work at the harbour.")
        expect(tab.get_by_text("The local rendering equals the server's /apply-template.")).to_be_visible()

        tab.goto(f"{url}/new?questions=sums@1")
        choose_option(tab, "Templates", "chatml")
        tab.keyboard.press("Escape")
        tab.get_by_role("button", name="Start the run").click()
        expect(tab.get_by_role("alert")).to_contain_text("Choose a model instead of a server, or remove that template")
        assert not CLI_ADVICE_PATTERN.search(tab.get_by_test_id("stMain").inner_text())

        tab.reload()
        tab.get_by_label("Token cap", exact=True).fill("12")
        tab.get_by_role("button", name="Start the run").click()
        wait_until(lambda: api.get("/runs/2").json().get("answered"))
        server.suspend()  # prevents the run from finishing before the click
        try:
            tab.get_by_role("button", name="Cancel").click()
            expect(tab.get_by_text("Cancelled", exact=True)).to_be_visible()
        finally:
            server.resume()
        stored_answers = api.get("/runs/2/answers", params={"with_text": True}).json()
        expect(
            tab.get_by_text(re.compile(rf"^{2 * QUESTION_COUNT - len(stored_answers)} answers? still to get"))
        ).to_be_visible()

        sign_in(other_context, url, "Binh", "editor")
        (second_tab := other_context.new_page()).goto(url)
        second_tab.get_by_role("button", name="Resume").click()
        wait_until(lambda: api.get("/runs/2").json()["status"] == "finished", 180)
        second_tab.close()
        expect(tab.get_by_text("Finished", exact=True)).to_be_visible()
        answers = api.get("/runs/2/answers", params={"with_text": True}).json()
        assert len(answers) == 2 * QUESTION_COUNT and all(answer in answers for answer in stored_answers)
        tab.get_by_role("tab", name="Setup").click()
        tab.get_by_role("tabpanel", name="Setup").locator("summary", has_text="thinking off").click()
        expect(tab.get_by_test_id("stCode").filter(has_text="What is ")).to_contain_text("You work at the harbour.")

        open_page(tab, "Review")
        choose_option(tab, "Run", "Run 1")
        wait_until_idle(tab)
        tab.get_by_role("button", name="Ask a model").click()
        tab.get_by_role("button", name="Judge 1 answer").click()
        expect(tab.get_by_role("button", name="Marked (1)")).to_be_visible()
        expect(tab.get_by_text("The verdict is provisional until it has 1 more label")).to_be_visible()
        assert api.post("/runs/1/report").json()["judging"]["judges"] == [small_model.stem]
