import hashlib
import re
from collections import Counter
from itertools import combinations, product
from operator import attrgetter

import pytest

from thinkworth.runner.errors import UserError
from thinkworth.runner.questions.language import detect_language
from thinkworth.runner.questions.suite import SIZES, generate, load_by_name

LANGUAGE_SETS = [languages for size in (1, 2, 3) for languages in combinations(("en", "zh", "vi"), size)]


def parse_attributes(question):
    _, language, kind, level, _ = question.id.split("-")
    return {"category": question.category, "language": language, "kind": kind, "level": level}


@pytest.fixture(scope="module")
def questions():
    return generate(5400, seed=3)


def test_suite_digest_is_stable():
    # Changing the text or the draw order makes stored runs incomparable with new ones.
    get_fields = attrgetter("id", "context", "question", "answers", "type")
    text = "\n".join(repr(get_fields(question)) for question in generate(900))
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "7b27a4704aac1a99"


def test_different_seeds_generate_different_documents():
    contexts = [question.context for seed in (0, 1, -1) for question in generate(90, seed=seed)]
    assert len(set(contexts)) == 90


@pytest.mark.parametrize("languages", LANGUAGE_SETS)
def test_smaller_suite_is_prefix_of_larger(languages):
    full_suite = generate(120, seed=5, languages=languages)
    for size in (1, 2, 3, 13, 119):
        assert generate(size, seed=5, languages=languages) == full_suite[:size]


def test_ids_are_unique(questions):
    assert len({question.id for question in questions}) == len(questions)


def test_a_document_has_one_question_of_each_category_and_level(questions):
    for document_questions in zip(questions[::3], questions[1::3], questions[2::3], strict=True):
        assert len({question.context for question in document_questions}) == 1
        assert [question.category for question in document_questions] == ["extraction", "cross-paragraph", "arithmetic"]
        assert {parse_attributes(question)["level"] for question in document_questions} == {"easy", "medium", "hard"}


def test_quick_suite_covers_every_attribute_value():
    rows = [parse_attributes(question) for question in load_by_name("quick")]
    assert {name: len({row[name] for row in rows}) for name in rows[0]} == {
        "category": 3,
        "language": 3,
        "kind": 4,
        "level": 3,
    }


@pytest.mark.parametrize("languages", LANGUAGE_SETS)
def test_attributes_are_balanced_and_not_confounded_at_every_size(languages):
    rows = [parse_attributes(question) for question in generate(432, languages=languages)]
    values = {name: {row[name] for row in rows} for name in rows[0]}
    assert values["language"] == set(languages)
    for names in [*combinations(values, 1), *combinations(values, 2)]:
        cell_counts = dict.fromkeys(product(*(values[name] for name in names)), 0)
        for row in rows:
            cell_counts[tuple(row[name] for name in names)] += 1
            assert max(cell_counts.values()) - min(cell_counts.values()) <= 3, names  # three questions per document
    combination_counts = Counter(tuple(row.values()) for row in rows)
    assert len(combination_counts) == 36 * len(languages)
    assert len(set(combination_counts.values())) == 1


def test_text_is_complete_and_in_its_language(questions):
    for question in questions:
        assert not re.search(r"[{}]|  |\bNone\b|forms=", question.context + question.question), question
        assert (
            detect_language(question.question)
            == detect_language(question.context)
            == parse_attributes(question)["language"]
        )


def test_documents_are_four_short_paragraphs(questions):
    for question in questions[::3]:
        assert len(question.context.split("\n\n")) == 4
        if parse_attributes(question)["language"] == "en":
            assert 110 <= len(question.context.split()) <= 170


def test_expected_answers_match_type_format(questions):
    patterns = {
        "number": r"[1-9]\d*",
        "date": r"\d{4}-\d\d-(1[3-9]|[23]\d)",  # a day number that cannot be read as a month
        "time": r"([01]\d|2[0-3]):[0-5]\d",
        "text": r"\w[\w ]+",
    }
    for question in questions:
        assert all(re.fullmatch(patterns[question.type], answer) for answer in question.answers), question


def test_text_answer_is_in_context_and_not_in_question(questions):
    for question in questions:
        if question.type == "text":
            assert question.answers[0] in question.context
            assert not any(answer in question.question for answer in question.answers), question


def test_short_name_is_unambiguous_in_context(questions):
    for question in questions:
        if question.type == "text":
            remainder = question.context.replace(question.answers[0], "")
            assert not any(answer in remainder for answer in question.answers), question


def test_vietnamese_price_answer_is_in_dong(questions):
    prices = [question for question in questions if "-vi-order-easy-price" in question.id]
    assert prices
    for question in prices:
        assert f"{int(question.answers[0]):,} đồng".replace(",", ".") in question.context


def test_preset_names_have_expected_sizes():
    assert {name: len(load_by_name(name)) for name in SIZES} == {"quick": 12, "standard": 90, "large": 300}


@pytest.mark.parametrize(
    ("name", "size", "options"),
    [
        ("suite:1", 1, {}),
        ("suite:20:vi", 20, {"languages": ["vi"]}),
        ("suite:60:en+zh:7", 60, {"languages": ["en", "zh"], "seed": 7}),
        ("suite:9:ZH+en+zh", 9, {"languages": ["en", "zh"]}),
    ],
)
def test_suite_name_sets_size_languages_and_seed(name, size, options):
    assert load_by_name(name) == generate(size, **options)


@pytest.mark.parametrize("name", ["", "questions.csv", "suite.csv", "suites/quick", "quick.jsonl"])
def test_non_suite_name_returns_none(name):
    assert load_by_name(name) is None


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("suite:", "suite:SIZE"),
        ("suite:many", "suite:SIZE"),
        ("suite:-3", "suite:SIZE"),
        ("suite:12:en,zh", "suite:SIZE"),
        ("suite:12:en:x", "suite:SIZE"),
        ("suite:12:en:1:2", "suite:SIZE"),
        ("suite:0", "from 1 to 100,000"),
        ("suite:100001", "from 1 to 100,000"),
        ("suite:12:fr", "en, zh, vi"),
    ],
)
def test_malformed_name_reports_expected_syntax(name, message):
    with pytest.raises(UserError, match=message):
        load_by_name(name)
