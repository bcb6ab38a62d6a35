"""Time every page in Chromium, with 1,000,000 stored answers, 100,000 of them in the open run, and an active run.

python benchmarks/pages.py [DATA_DIRECTORY]     (populated once, then reusable)
"""

import os
import shutil
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import httpx
from playwright.sync_api import Page, sync_playwright
from timing import THINKWORTH, time_commands

# isort: split
from support.fake_server import make_thinking_responder, run_fake_server
from support.helpers import open_operator_api, run_dashboard, wait_until

from thinkworth.db.sql import execute_sql
from thinkworth.pages.navigation import PAGES
from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist
from thinkworth.runner.auth.roles import OPERATOR, use_actor
from thinkworth.runner.service.queue.submission import RunRequest
from thinkworth.runner.service.workspace import DATABASE_FILE, open_workspace

RUN_COUNT, QUESTION_COUNT = 10, 20_000  # each question has five configurations
ACTIVE_RUN_ID = 2  # pages open the newest run, which has QUESTION_COUNT questions
SERVER_PORT, ROUND_COUNT = 18099, 3
# Use a MutationObserver, since polling would compete for CPU. Charts and grids render after the script ends.
OBSERVER_SCRIPT = """
const hasElement = (selector) => document.querySelector(selector)
const pendingSelector = `[data-testid=stSkeleton], [data-stale=true],
    [data-test-script-state]:not([data-test-script-state=notRunning]),
    .stVegaLiteChart:not(:has(svg.marks, canvas)), .stDataFrame:not(:has(canvas))`
window.observeRender = (path, startedAt) => window.renderSeconds = new Promise((resolve) => {
    const previousElements = new Set(document.querySelectorAll(".stElementContainer"))
    let hasStarted = false
    const observer = new MutationObserver(() => {
        // A fast script may finish before the DOM reports "running".
        hasStarted ||= hasElement("[data-test-script-state=running]")
            || [...document.querySelectorAll(".stElementContainer")].some((element) => !previousElements.has(element))
        if (location.pathname !== path || !hasStarted) return
        if (!hasElement(".stElementContainer") || hasElement(pendingSelector)) return
        observer.disconnect()
        requestAnimationFrame(() => resolve((performance.now() - startedAt) / 1000))
    })
    const attributeFilter = ["data-test-script-state", "data-stale"]
    observer.observe(document, {subtree: true, childList: true, attributeFilter})
})
observeRender(location.pathname, 0)"""
PAGE_PATHS = {title: f"/{path}" if index else "/" for index, (path, title, _, _) in enumerate(PAGES)}
CONTROLS = {
    "Results": ["Tokens", "Every comparison", "By category", "Waits", "Outcomes", "Budgets and", "Setup", "chatml"],
    "Answers": ["Disagreements"],
    "Review": ["Disputed keys"],
    "Compare": ["What differs in the setups"],
}
CLICK_SCRIPT = "(link, path) => { observeRender(path, performance.now()); link.click() }"


def populate_database(home: Path, server_url: str) -> None:
    """Populate the database with copies of the example's questions and replies."""
    with use_actor(OPERATOR), open_workspace(home / DATABASE_FILE) as workspace:
        example = workspace.runs.get_spec(workspace.submission.load_example())
        save_allowlist(Allowlist(servers=[server_url]))
        workspace.submission.start_run(RunRequest(servers=[server_url], questions="large", repeats=50))
        assert workspace.store
        with workspace.store.begin_write() as session:
            execute_sql(
                session,
                f"""CREATE TEMP TABLE n AS SELECT range::INT AS n, (range % 90)::INT AS source
                    FROM range({QUESTION_COUNT});
                INSERT INTO question_set SELECT * REPLACE (3 AS id, 'many' AS name, {QUESTION_COUNT} AS size,
                    true AS listed) FROM question_set WHERE id = 1;
                INSERT INTO question SELECT 3, n, id || '-' || n, category, question, md5(n::TEXT),
                    json_merge_patch(record, json_object('id', id || '-' || n)), context_digest
                    FROM n JOIN question ON set_id = 1 AND position = source ORDER BY n""",
            )
        for run_id in range(ACTIVE_RUN_ID + 1, ACTIVE_RUN_ID + RUN_COUNT + 1):
            with workspace.store.begin_write() as session:
                spec = example.model_copy(update={"set_id": 3}).model_dump_json()
                planned_count = QUESTION_COUNT * len(example.configurations)
                replacements = f"{run_id} AS id, $spec AS spec, 3 AS set_id, {planned_count} AS planned"
                execute_sql(
                    session, f"INSERT INTO run SELECT * REPLACE ({replacements}) FROM run WHERE id = 1", spec=spec
                )
                execute_sql(
                    session,
                    f"""INSERT INTO configuration SELECT * REPLACE ({run_id} AS run_id) FROM configuration
                        WHERE run_id = 1;
                    INSERT INTO planned_question SELECT {run_id}, range, range // 3, range // 33
                        FROM range({QUESTION_COUNT});
                    INSERT INTO answer SELECT a.* REPLACE ({run_id} AS run_id, range AS question)
                        FROM range({QUESTION_COUNT}) JOIN answer a ON a.run_id = 1 AND a.question = range % 90""",
                )


def measure_render_time(tab: Page) -> float:
    seconds = tab.evaluate("renderSeconds")
    assert not tab.get_by_test_id("stException").count()
    tab.wait_for_timeout(500)
    return seconds


def time_navigation(tab: Page, title: str) -> float:
    tab.get_by_test_id("stTopNavLink").filter(has_text=title).evaluate(CLICK_SCRIPT, PAGE_PATHS[title])
    return measure_render_time(tab)


def time_controls(tab: Page) -> None:
    """Time the first use of each control in CONTROLS."""

    def time_action(label: str, action: Callable[[], None], target_page: str) -> None:
        tab.evaluate("(path) => { observeRender(path, performance.now()) }", PAGE_PATHS[target_page])
        action()
        print(f"{target_page + ', ' + label:<40}{measure_render_time(tab):5.2f}")

    for title, labels in CONTROLS.items():
        time_navigation(tab, title)
        for label in labels:
            control = tab.locator("button, summary, [role=tab]", has_text=label).first
            time_action(label, partial(control.dispatch_event, "click"), title)
    time_navigation(tab, "Results")
    time_action("from Fixed", partial(tab.locator("a", has_text="Fixed").first.dispatch_event, "click"), "Answers")
    tab.get_by_placeholder("Search").fill("invoice")
    time_action("searching", partial(tab.keyboard.press, "Enter"), "Answers")


def main() -> None:
    home = Path(sys.argv[1] if sys.argv[1:] else mkdtemp())
    os.environ["THINKWORTH_HOME"] = str(home)
    home.mkdir(exist_ok=True)
    help_seconds = [time_commands([[*THINKWORTH, "--help"]], home, {}).seconds for _ in range(5)]
    print(f"thinkworth --help: {statistics.median(help_seconds):.2f} s")
    with (
        run_fake_server(make_thinking_responder(60), slots=16, speedup=10, port=SERVER_PORT) as server,
        sync_playwright() as playwright,
    ):
        if not (home / DATABASE_FILE).exists():
            populate_database(home, server.url)
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_context().new_page()
        tab.context.add_init_script(OBSERVER_SCRIPT)
        with run_dashboard(tab) as url, open_operator_api() as api:
            wait_until(
                lambda: api.get(f"/runs/{ACTIVE_RUN_ID}").json()["activity"] and len(server.question_requests) >= 16
            )
            time_pages(tab, url, api)
            time_controls(tab)
            assert api.get(f"/runs/{ACTIVE_RUN_ID}").json()["status"] == "running"
    if not sys.argv[1:]:
        shutil.rmtree(home)


def time_pages(tab: Page, url: str, api: httpx.Client) -> None:
    def time_after_write(title: str) -> float:
        # A write invalidates the run's cache.
        api.put(f"/runs/{ACTIVE_RUN_ID + RUN_COUNT}/criteria", json={}).raise_for_status()
        return time_navigation(tab, title)

    def time_load(title: str, target_tab: Page = tab) -> float:
        target_tab.goto(url + PAGE_PATHS[title], wait_until="commit")
        return measure_render_time(target_tab)

    def time_new_tab(title: str) -> float:
        with tab.context.new_page() as new_tab:
            new_tab.wait_for_timeout(300)
            return time_load(title, new_tab)

    time_load("People")
    tab.wait_for_timeout(3000)  # simulate reading the first page
    scenarios = {
        "first click": (partial(time_navigation, tab), 1),
        "later clicks": (partial(time_navigation, tab), ROUND_COUNT),
        "after a change": (time_after_write, ROUND_COUNT),
        "reload": (time_load, ROUND_COUNT),
        "new tab": (time_new_tab, ROUND_COUNT),
    }
    columns = []
    for measure_page, round_count in scenarios.values():
        rounds = [[measure_page(title) for title in PAGE_PATHS] for _ in range(round_count)]
        columns.append([statistics.median(times) for times in zip(*rounds, strict=True)])
    print(f"{'Seconds':<10}", *(f"{name:>15}" for name in scenarios))
    for title, *times in zip(PAGE_PATHS, *columns, strict=True):
        print(f"{title:<10}", *(f"{seconds:15.2f}" for seconds in times))


if __name__ == "__main__":
    main()
