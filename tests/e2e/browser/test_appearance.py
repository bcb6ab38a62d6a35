"""Text contrast in both themes, the first screen, sortable tables, and the menu and charts on a phone."""

import re
from itertools import combinations
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browser import CORRECT, UNSURE, WRONG, import_replies, open_page, open_test_workspace, wait_until_idle
from support.dashboard_process import fork_dashboard
from support.helpers import wait_until
from support.stored_runs import store_self_judged_run

from thinkworth.pages.navigation import PAGES
from thinkworth.runner.service.runs.decisions import TeamDecision
from thinkworth.runner.verdict.inputs import Criteria

MEASURE_CONTRAST = Path(__file__).with_name("contrast.js").read_text()
MIN_CONTRAST = 4.5
GET_TEXT_BOXES = """svg => [svg, ...svg.querySelectorAll("text")]
  .filter((node) => node.textContent && node.getBoundingClientRect().width && getComputedStyle(node).opacity > 0)
  .map((node) => ({ text: node.textContent, ...node.getBoundingClientRect().toJSON() }))"""
# A grid is a canvas, so its text is visible only in the drawing calls.
RECORD_CANVAS_TEXT = """window.canvasTexts = [];
const { fillText } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
  const isLastGrid = [...document.querySelectorAll(".stDataFrame")].at(-1)?.contains(this.canvas);
  canvasTexts.push({ text, x, y: Math.round(y), color: this.fillStyle, isLastGrid });
  fillText.apply(this, arguments);
};"""
LINE_PADDING = 3  # pixels of a text's box, above and below together, that contain no glyph


@pytest.fixture
def url(tab):
    with open_test_workspace() as workspace:
        workspace.submission.load_example()
        import_replies(workspace, {"off": [UNSURE, WRONG], "on": [CORRECT, CORRECT]})
        run_id = store_self_judged_run(workspace, spec={"criteria": Criteria(longest_wait_s=10, accuracy_floor=0.6)})
        workspace.decisions.record_decision(run_id, TeamDecision(configuration="on", note="Until it is labelled."))
    with fork_dashboard(tab) as base_url:
        yield base_url


def list_contrast_failures(tab):
    failures = []
    for scheme in ("dark", "light"):
        tab.evaluate("canvasTexts.length = 0")
        tab.emulate_media(color_scheme=scheme)
        expect(tab.get_by_test_id("stApp")).to_have_css("color-scheme", scheme)
        tab.wait_for_timeout(300)  # wait for CSS color transitions
        expect(tab.locator(".stDataFrame:visible:not(:has(canvas))")).to_have_count(0)
        for _ in range(10):  # a grid redraws some frames after the theme changes
            if not (result := tab.evaluate(MEASURE_CONTRAST, MIN_CONTRAST))["failures"]:
                break
            tab.wait_for_timeout(500)
        assert result["textCount"] > len(PAGES)
        failures += [(tab.url, scheme, failure) for failure in result["failures"]]
    return failures


def check_chart_labels(chart):
    frame, *boxes = chart.locator("svg.marks").evaluate(GET_TEXT_BOXES)
    assert len(boxes) > 8
    assert frame["left"] >= 0 and frame["right"] <= chart.page.viewport_size["width"]
    for box in boxes:
        assert frame["left"] - 1 <= box["left"] and box["right"] <= frame["right"] + 1, box
        assert frame["top"] - LINE_PADDING <= box["top"] and box["bottom"] <= frame["bottom"] + LINE_PADDING, box
    for first, second in combinations(boxes, 2):
        width = min(first["right"], second["right"]) - max(first["left"], second["left"])
        height = min(first["bottom"], second["bottom"]) - max(first["top"], second["top"])
        assert width <= 0 or height <= LINE_PADDING, (first, second)


@pytest.mark.soak
def test_contrast_in_both_themes(tab, url):
    tab.add_init_script(RECORD_CANVAS_TEXT)
    tab.goto(f"{url}/review?run=2")
    wait_until_idle(tab)
    failures = list_contrast_failures(tab)
    tab.goto(f"{url}/results?run=1&detail=Setup")
    tab.get_by_role("tabpanel", name="Setup").locator("summary").first.click()
    expect(tab.locator("code .token").first).to_be_visible()
    tab.get_by_role("button", name="Record decision").click()
    expect(tab.get_by_label("Because")).to_be_visible()
    failures += list_contrast_failures(tab)
    tab.keyboard.press("Escape")
    for _, title, _, _ in PAGES:
        wait_until_idle(tab)
        open_page(tab, title)
        failures += list_contrast_failures(tab)
    assert failures == []


@pytest.mark.soak
def test_menu_and_charts_fit_mobile_viewport(tab, url):
    tab.set_viewport_size({"width": 360, "height": 740})
    tab.goto(f"{url}/results?run=1")
    for title in ("Runs", "Results"):
        wait_until_idle(tab)
        tab.get_by_test_id("stExpandSidebarButton").click()
        tab.get_by_test_id("stSidebarNavLink").filter(has_text=title).click()
        expect(tab.get_by_test_id("stSidebar")).not_to_be_in_viewport()
    charts = tab.get_by_test_id("stVegaLiteChart")
    expect(tab.locator(".point-legend")).to_be_visible()
    expect(charts.locator(".point_number_marks text").first).to_be_visible()
    check_chart_labels(charts.first)
    for detail, label in (("Waits", "Median"), ("Outcomes", "Correct"), ("Budgets and policies", "no limit")):
        tab.get_by_role("tab", name=detail).click()
        expect(charts.nth(1).get_by_text(label, exact=True)).to_be_visible()
        check_chart_labels(charts.nth(1))

    tab.go_back()
    expect(tab.get_by_role("heading", name="Runs")).to_be_visible()


def check_first_screen(tab):
    expect(tab.locator(".configuration_marks path").first).to_be_visible()
    wait_until_idle(tab)
    for selector in (".headline", ".tw-scale", ".tw-figures", ".tw-limits", "svg.marks"):
        expect(tab.locator(selector)).to_be_in_viewport(ratio=1, timeout=2000)
    check_chart_labels(tab.get_by_test_id("stVegaLiteChart"))


def test_results_fit_laptop_viewport_and_metrics_table_sorts_numerically(tab, url):
    tab.add_init_script(RECORD_CANVAS_TEXT)
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.goto(f"{url}/results?run=3")
    check_first_screen(tab)
    for element in (tab.get_by_role("button", name="Label a sample"), *tab.locator(".notice").all()):
        expect(element).to_be_in_viewport(ratio=1, timeout=2000)
    tab.goto(f"{url}/results?run=1")
    check_first_screen(tab)
    tab.set_viewport_size({"width": 1280, "height": 1000})
    (grid := tab.get_by_test_id("stDataFrame").last).scroll_into_view_if_needed()

    def list_cost_texts():
        return tab.evaluate("canvasTexts.filter(({ isLastGrid }) => isLastGrid)")

    def read_column(x):
        texts = {entry["y"]: entry["text"] for entry in list_cost_texts() if entry["x"] == x}
        return [int(texts[y].replace(",", "")) for y in sorted(texts)]

    wait_until_idle(tab)
    header = tab.wait_for_function("canvasTexts.findLast(({ text }) => text === 'Thinking')").json_value()
    entries = list_cost_texts()
    assert any(re.fullmatch(r"\d+\.\d s", entry["text"]) for entry in entries)
    x = min(entry["x"] for entry in entries if entry["x"] > header["x"] and entry["y"] > 2 * header["y"])
    assert grid.locator(".dvn-scroller").evaluate("node => node.scrollWidth <= node.clientWidth + 1")
    token_counts = read_column(x)
    assert len(token_counts) == 5 and sorted(token_counts) not in (token_counts, sorted(token_counts, key=str))
    grid.locator(".dvn-scroller").click(position={"x": header["x"] + 5, "y": header["y"]}, delay=50)
    wait_until(lambda: read_column(x) == sorted(token_counts), 30)
