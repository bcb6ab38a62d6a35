"""Cold deep links, and a seeded random walk over pages, links, Back and a second user's writes."""

import random
import re

import pytest
from playwright.sync_api import expect
from support.browser import (
    CLI_ADVICE_PATTERN,
    CORRECT,
    UNSURE,
    WRONG,
    import_replies,
    open_page,
    open_test_workspace,
    wait_until_idle,
)
from support.dashboard_process import fork_dashboard
from support.helpers import sign_in

from thinkworth.pages import answers
from thinkworth.pages.navigation import PAGES
from thinkworth.pages.review import list_views

QUESTION_COUNT = 15
SCORED_RUN_IDS = (2, 3)
CHANGE_LINK_PATTERN = re.compile(r"(Fixed|Broke) ([1-9]\d*)")
REVIEW_BUTTON_PATTERN = re.compile(r"(Unsure answers|Disputed keys|Marked|Accepted answers) \((\d+)\)")
# Each card of a Review list has exactly one of these buttons.
CARD_BUTTONS = {"Disputed keys": "They are wrong", "Marked": "Change score", "Accepted answers": "Revoke"}
VIEW_BUTTON_PATTERN = re.compile(r"(Open|All|Disagreements|Tokens|Median|p95|Skip|Edit|Cancel|New set|Run these)$")


class RandomWalk:
    """Random browser actions. Each returns its description, or None if it is unavailable on the page."""

    def __init__(self, tab, second_context, url, generator):
        self.tab, self.second_context, self.url, self.generator = tab, second_context, url, generator
        self.main = tab.get_by_test_id("stMain")
        self.steps = []
        self.checked_count = 0
        self.is_stale = False  # the second user has written since the last render

    def run_step(self):
        weights = {
            self.follow_count_link: 7,
            self.open_page: 4,
            self.follow_link: 3,
            self.change_view: 3,
            self.choose_option: 3,
            self.go_back: 3,
            self.write_as_second_user: 3,
        }
        while not (step := self.generator.choices(list(weights), weights.values())[0]()):
            pass
        wait_until_idle(self.tab)
        self.steps.append(f"{step} -> {self.tab.url.removeprefix(self.url)}")
        print(self.steps[-1])
        assert self.tab.get_by_test_id("stException").count() == 0
        assert not CLI_ADVICE_PATTERN.search(self.main.inner_text())

    def click_random_element(self, candidates):
        if not (elements := candidates.filter(visible=True).all()):
            return None
        element = self.generator.choice(elements)
        label = " ".join(element.inner_text().split())
        element.click()
        wait_until_idle(self.tab)
        return label

    def open_page(self):
        titles = [title for _, title, _, _ in PAGES] + ["Results", "Results", "Review", "Compare"]
        previous_url = self.tab.url
        open_page(self.tab, title := self.generator.choice(titles))
        self.is_stale = self.is_stale and self.tab.url == previous_url
        return f"open {title}"

    def follow_link(self):
        return self.click_random_element(
            self.main.locator("a[data-testid=stPageLink-NavLink]:not([disabled], [aria-disabled=true])")
        )

    def change_view(self):
        buttons = self.main.locator("button:enabled").filter(has_text=VIEW_BUTTON_PATTERN)
        return self.click_random_element(self.main.get_by_role("tab").or_(buttons))

    def choose_option(self):
        if not (selectors := self.main.get_by_test_id("stSelectbox").get_by_role("combobox").all()):
            return None
        self.generator.choice(selectors).click()
        expect(self.tab.get_by_role("option").first).to_be_visible()
        return f"choose {self.click_random_element(self.tab.get_by_role('option'))}"

    def go_back(self):
        if not self.tab.evaluate("navigation.canGoBack"):
            return None
        self.tab.go_back()
        return "back"

    def write_as_second_user(self):
        choice = self.generator.choice
        run_path, question = f"/runs/{choice(SCORED_RUN_IDS)}", choice(range(QUESTION_COUNT))
        override = {"answers": [[choice((0, 1)), question, 0]], "outcome": choice(("correct", "wrong", None))}
        writes = [
            ("POST", f"{run_path}/overrides", override),
            ("POST", f"{run_path}/overrides", override),
            ("POST", f"{run_path}/accepted-answers", {"question": question, "answer": "5"}),
            ("POST", f"{run_path}/accepted-answers/revoke", {"question": question, "answer": "5"}),
            ("PUT", f"{run_path}/decision", {"configuration": choice(("off", "on"))}),
            ("PUT", f"{run_path}/criteria", {"margin": choice((0, 0.2)), "accuracy_floor": choice((None, 0.9))}),
            ("POST", f"/question-sets/import?filename={choice('ab')}.csv", f"question,answer\nIs it {question}?,no"),
            ("DELETE", f"/question-sets/{choice(range(4, 8))}", None),
        ]
        method, path, body = choice(writes)
        response = self.second_context.request.fetch(f"{self.url}/api{path}", method=method, data=body)
        assert response.status in (200, 400), response.text()  # 400: already accepted, revoked or deleted
        self.is_stale = True
        return f"second user: {method} {path} ({response.status})"

    def follow_count_link(self):
        if self.is_stale:
            return None
        label = self.follow_change_link() or self.follow_review_link() or self.follow_comparison_link()
        self.checked_count += bool(label)
        return label and f"count {label}"

    def expect_grid(self, question_count):
        expect(self.main.get_by_text(re.compile(rf"^{question_count} questions?\. Click one"))).to_be_visible()
        row_count = min(question_count, answers.QUESTIONS_PER_PAGE) + 1
        expect(self.main.locator("table[role=grid]").first).to_have_attribute("aria-rowcount", str(row_count))

    def follow_change_link(self):
        if label := self.click_random_element(self.main.get_by_role("link", name=CHANGE_LINK_PATTERN)):
            self.expect_grid(int(CHANGE_LINK_PATTERN.search(label)[2]))
        return label

    def follow_review_link(self):
        if not (label := self.click_random_element(self.main.get_by_role("button", name=REVIEW_BUTTON_PATTERN))):
            return None
        view, count = REVIEW_BUTTON_PATTERN.search(label).groups()
        if view in CARD_BUTTONS:
            cards = self.main.get_by_role("button", name=CARD_BUTTONS[view])
            expect(cards).to_have_count(min(int(count), list_views.CARDS_PER_PAGE))
        else:
            assert self.count_unsure_answers() == int(count)
        return label

    def count_unsure_answers(self):
        position = re.search(r"Question \d+ of (\d+)", self.main.inner_text())
        answer_count = 0
        for index in range(int(position[1]) if position else 0):
            if index:
                self.click_random_element(self.main.get_by_role("button", name="Skip"))
            identical_counts = re.findall(r"Settles (\d+) identical", self.main.inner_text())
            card_count = self.main.get_by_role("button", name="Right").count()
            answer_count += card_count + sum(int(count) - 1 for count in identical_counts)
        return answer_count

    def follow_comparison_link(self):
        if not (counts := re.search(r"(?P<Fixed>\d+) fixed and (?P<Broke>\d+) broke\.", self.main.inner_text())):
            return None
        name = self.generator.choice(["Fixed", "Broke"])
        if not self.click_random_element(self.main.get_by_role("tab", name=name)):
            return None
        if count := int(counts[name]):
            self.expect_grid(count)
        else:
            expect(self.main.get_by_text(re.compile("^No question (broke|was fixed)"))).to_be_visible()
        return f"{name} {count} in a comparison"


@pytest.mark.parametrize(
    ("seed", "step_count"), [(1, 15), *(pytest.param(seed, 150, marks=pytest.mark.soak) for seed in (2, 3, 4))]
)
def test_random_walk_raises_no_exception_and_counts_match_lists(tab, other_context, seed, step_count):
    generator = random.Random(seed)
    with open_test_workspace() as workspace:
        workspace.submission.load_example()
        for _ in SCORED_RUN_IDS:
            weights = {"off": (5, 5, 1), "on": (8, 3, 1)}
            choices = [CORRECT, WRONG, UNSURE]
            responses = {name: generator.choices(choices, weights[name], k=QUESTION_COUNT) for name in weights}
            import_replies(workspace, responses)
    with fork_dashboard(tab) as url:
        sign_in(other_context, url, "Binh", "editor")
        tab.goto(f"{url}/results?run={SCORED_RUN_IDS[-1]}")
        wait_until_idle(tab)
        walk = RandomWalk(tab, other_context, url, generator)
        for _ in range(step_count):
            walk.run_step()
    assert walk.checked_count >= step_count // 15


def test_cold_deep_link_is_styled_within_security_policy_and_back_leaves_it(tab):
    with open_test_workspace() as workspace:
        for _ in range(2):
            import_replies(workspace, {"off": [WRONG], "on": [CORRECT]})
    tab.add_init_script("violations = []; addEventListener('securitypolicyviolation', () => violations.push(1))")
    with fork_dashboard(tab) as url:
        tab.goto(f"{url}/people")
        for path, parameter in (("results", "run=2"), ("compare", "after=2")):
            wait_until_idle(tab)
            assert "default-src 'self'" in tab.goto(f"{url}/{path}").headers["content-security-policy"]
            tab.wait_for_url(f"**{parameter}*")
            expect(tab.locator(".headline")).to_have_css("font-weight", "600")
            tab.wait_for_function("globalThis.draftState?.isInstalled")
            assert tab.evaluate("violations") == []
            tab.evaluate("history.back()")
            expect(tab.get_by_role("heading", name="People")).to_be_visible()
