"""The main workflows, from an upload or an imported run to a report."""

import csv
import io
import json

from playwright.sync_api import expect
from support.browser import open_test_workspace
from support.dashboard_process import fork_dashboard
from support.fake_server import make_reply, run_fake_server
from support.helpers import run_cli, run_dashboard, write_sums_csv
from support.stored_runs import store_run
from typer.testing import CliRunner

from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist
from thinkworth.runner.cli.main import app

MARKUP = "<img src=pic.png> ![x](pic.png) :red[this] $a$ www.example.org :smile:"
UPLOAD = f"""Category;Passage;Question;Expected Answer
<b>parts</b>;Zoe Marsh replaced belt 007. {MARKUP};Who replaced the belt?;Zoe Marsh
counts;Line 3 stopped twice.;Which line stopped?;3
"""
HIGH_ACCURACY, LOW_ACCURACY = "c" * 30, "w" * 20 + "c" * 10


def test_upload_run_transcript_and_report_end_to_end(tab, llama_binary, small_model, monkeypatch):
    monkeypatch.setenv("THINKWORTH_LLAMA_SERVER", str(llama_binary))
    save_allowlist(Allowlist(models=[str(small_model)]))
    with run_dashboard(tab) as url:
        tab.goto(url)
        tab.get_by_role("link", name="Bring your own questions").click()
        expect(tab.get_by_role("heading", name="Bring your own questions")).to_be_visible()
        file = {"name": "ours.csv", "mimeType": "text/csv", "buffer": UPLOAD.encode()}
        tab.locator("input[type=file]").set_input_files(file)
        tab.get_by_role("button", name="Save questions").click()
        tab.get_by_role("button", name="Run these").first.click()

        tab.get_by_label("Token cap", exact=True).fill("12")
        tab.get_by_role("button", name="Start the run").click()
        expect(tab.get_by_text("Finished", exact=True)).to_be_visible(timeout=180_000)
        # The small model has no thinking mode, so the "on" configuration has a fault.
        expect(tab.locator(".st-key-blocker")).to_contain_text("verdict on whether to turn thinking on")
        points = tab.locator(".configuration_marks path")
        expect(points).to_have_count(2)

        points.last.click()
        expect(tab.get_by_text(MARKUP).first).to_be_visible()
        expect(tab.get_by_text("Expected (text): Zoe Marsh")).to_be_visible()
        expect(tab.get_by_text("tokens, reused from an identical request")).to_have_count(1)
        expect(tab.get_by_test_id("stMain").locator("img, b, .katex, a[href*=example]")).to_have_count(0)

        tab.goto(f"{url}/results?run=1&detail=Setup")
        expect(tab.get_by_text("Questions: ours")).to_be_visible()
        tab.locator("summary", has_text="thinking off").click()
        expect(tab.get_by_test_id("stCode").first).to_contain_text("--parallel")
        tab.get_by_role("button", name="Download").first.click()
        with tab.expect_download() as report:
            tab.get_by_role("button", name="Report to share").click()
        report_html = report.value.path().read_text()
        assert "verdict on whether to turn thinking on" in report_html
        assert "<b>parts" not in report_html and "&lt;b&gt;parts" in report_html
        with tab.expect_download() as table:
            tab.get_by_role("button", name="for a spreadsheet").click()
        assert len(list(csv.DictReader(io.StringIO(table.value.path().read_text("utf-8-sig"))))) == 4


def test_verdict_links_to_fixed_questions_and_extends_run(tab, tmp_path):
    def build_reply(body):
        is_thinking = body["chat_template_kwargs"]["enable_thinking"]
        is_correct = is_thinking or "What is 0 " not in body["messages"][0]["content"]
        return make_reply(f"Answer: {4 if is_correct else 5}", "Two and two make four." if is_thinking else "")

    with run_fake_server(build_reply) as server, fork_dashboard(tab, has_worker=True) as url:
        save_allowlist(Allowlist(servers=[server.url]))
        questions_path = write_sums_csv(tmp_path / "sums.csv", 9)
        assert run_cli("run", "--server", server.url, "--questions", questions_path, "--limit", 6).returncode == 0
        tab.goto(f"{url}/results?run=1")
        expect(tab.locator(".tw-scale [aria-current]")).to_have_text("Too early")
        tab.get_by_role("button", name="Add 3 questions").click()
        expect(tab.locator(".tw-summary")).to_contain_text("On 9 questions")

        tab.get_by_role("button", name="Record decision").click()
        tab.get_by_label("Because").fill("It is *cheaper*.")
        tab.get_by_role("button", name="Record", exact=True).click()
        expect(tab.locator(".st-key-decision")).to_contain_text("It is *cheaper*.")
        tab.keyboard.press("Escape")

        tab.get_by_role("link", name="Fixed 1").click()
        expect(tab.get_by_text("1 question.")).to_be_visible()
        tab.reload()
        expect(tab.get_by_text("Read as: 5")).to_have_css("font-weight", "600")
        tab.get_by_text("Thinking (5 tokens)").click()
        expect(tab.get_by_text("Two and two make four.")).to_be_visible()


def check_printed_first_page(page, report_html):
    page.set_viewport_size({"width": 680, "height": 1009})  # A4 inside its margins
    page.emulate_media(media="print")
    page.set_content(report_html)
    expect(page.locator(".headline")).to_have_text("Turn thinking on.")
    for selector in (".first-page", ".plot img", ".first-page footer"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1, timeout=2000)
    expect(page.locator(".first-page")).to_have_css("break-after", "page")
    page.close()


def test_export_import_gates_and_compare_with_running_dashboard(tab, tmp_path):
    with open_test_workspace() as workspace:
        store_run(workspace, {"off": LOW_ACCURACY, "on": HIGH_ACCURACY}, reply="The earlier reply")
        store_run(workspace, {"off": LOW_ACCURACY, "on": LOW_ACCURACY}, reply="The later reply")

    def invoke_command(*args):
        return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)

    with fork_dashboard(tab) as url:
        assert invoke_command("export", 2, tmp_path / "run").exit_code == 0
        assert invoke_command("import", tmp_path / "run").stdout == "3\n"
        failed_result = invoke_command("report", 3, "--no-worse-than", 1, "--parquet", tmp_path / "answers.parquet")
        assert failed_result.exit_code == 1 and 'Gate failed: "on" is worse than in run 1' in failed_result.stderr
        assert (tmp_path / "answers.parquet").exists()
        passed_result = invoke_command("report", 3, "--no-worse-than", 2, "--min-accuracy", 0.3, "--json")
        assert passed_result.exit_code == 0 and json.loads(passed_result.stdout)["run"]["id"] == 3

        tab.goto(f"{url}/compare?before=1&after=3")
        expect(tab.locator(".headline")).to_contain_text("Worse: -67 points")
        tab.get_by_role("tab", name="Broke").click()
        expect(tab.get_by_text("The earlier reply")).to_be_visible()
        expect(tab.get_by_text("The later reply")).to_be_visible()
        tab.get_by_role("link", name="Details").first.click()
        expect(tab.locator(".headline")).to_contain_text("No clear change")

        tab.goto(f"{url}/results?run=1")
        tab.get_by_role("button", name="Download").click()
        for label, name in (("Report to share", "report.html"), ("Whole run", "run-1")):
            with tab.expect_download() as download:
                tab.get_by_role("button", name=label).click()
            download.value.save_as(tmp_path / name)
        check_printed_first_page(tab.context.new_page(), (tmp_path / "report.html").read_text())
        tab.goto(url)
        tab.get_by_role("button", name="Import a run").click()
        with tab.expect_response(lambda response: "upload_file" in response.url):
            tab.locator("input[type=file]").set_input_files(tmp_path / "run-1")
        tab.get_by_role("button", name="Import", exact=True).click()
        tab.wait_for_url("**/results?run=4")
