"""Solve English questions from their text, independently of the generator, and compare with the expected answers."""

import re
from collections import defaultdict
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest

from thinkworth.runner.questions.suite import generate
from thinkworth.runner.questions.suite.localization import get_localization

NAME = r"[A-Z][a-z]+ [A-Z][a-z]+"
DATE = r"\d+ [A-Z][a-z]+ \d{4}"
TIME = r"\d\d:\d\d"
BAY = r"[Bb]ay ([A-Z]\d)"
MACHINE = r"(compressor|conveyor|pump|mixer|lathe|dryer|crusher)"
ITEM = r"(gloves|labels|screws|batteries|masks|envelopes|cable ties)"
EVENT = r"(roof leak|burst pipe|collapsed shelf|broken window|blocked drain|fallen beam)"
NAME_GROUP = rf"(?!(?:The|Bay|At|Also|Each|Delivery) )({NAME})"

# Per document kind, patterns identify a sentence's row and extract its fields. A later sentence takes precedence.
ROW_ID_PATTERNS = {
    "maintenance": {"machine": MACHINE},
    "order": {"supplier": r"(Norwood|Apex|Brightway|Keystone|Summit|Redfield|Orion)", "item": ITEM},
    "roster": {"team": r"(Red|Blue|Green|Gold|Silver)\b"},
    "incident": {"bay": BAY, "event": EVENT},
}
ROW_FIELD_PATTERNS = {
    "maintenance": {
        "bay": BAY,
        "inspection": f"({DATE})",
        "name": NAME_GROUP,
        "start": f"({TIME})",
        "minutes": r"(\d+) minutes",
        "parts": r"(\d+) (?:new )?(?:bearing|seal|gasket)s",
    },
    "order": {
        "boxes": r"(\d+) boxes",
        "price": r"\$(\d+) (?:a box|each|per box)",
        "fee": r"\$(\d+) fee|(?:fee of|costs) \$(\d+)",
        "delivery": f"({DATE})",
        "name": NAME_GROUP,
        "percent": r"(\d+)%",
    },
    "roster": {
        "name": rf"so ({NAME}) comes|^(?!Revised).*?{NAME_GROUP}",
        "size": r"(\d+) people",
        "bay": BAY,
        "shifts": r"(\d+) shifts",
        "start": f"({TIME})",
        "end": rf"({TIME})\.",
    },
    "incident": {
        "name": NAME_GROUP,
        "reported": f"^(?!.*(?:reopened|until)).*?({TIME})",
        "reopened": f"(?:reopened at|until) ({TIME})",
        "stock": r"(\d+) cartons",
        "damaged": r"with (\d+) of|(\d+) (?:were )?damaged|(?:is|read) (\d+)\.",
    },
}
DOCUMENT_PATTERNS = {
    "placed": f"placed on ({DATE})",
    "terms": r"due (\d+) days",
    "price": r"(?:bearing|seal|gasket) costs \$(\d+)|\$(\d+) for each (?:bearing|seal|gasket)",
    "rate": r"\$(\d+) (?:a minute|for each minute|(?:for each|per) rostered hour)",
    "meal": r"\$(\d+) meal|allowance of \$(\d+)",
    "value": r"loss (?:of|is) \$(\d+)",
    "deductible": r"\$(\d+) deductible|deductible of \$(\d+)",
}


def parse_value(text):
    if re.fullmatch(DATE, text):
        return datetime.strptime(text, "%d %B %Y").date()
    if re.fullmatch(TIME, text):
        return datetime.strptime(text, "%H:%M")
    return int(text) if text.isdigit() else text


def extract_fields(patterns, text):
    matches = {name: re.search(pattern, text) for name, pattern in patterns.items()}
    return {name: parse_value(next(filter(None, match.groups()))) for name, match in matches.items() if match}


def apply_team_change(rows, sentence):
    rows_by_name = {row.team: row for row in rows}
    first_team, second_team = (rows_by_name[name] for name in re.findall(ROW_ID_PATTERNS["roster"]["team"], sentence))
    if "bays" in sentence:
        first_team.bay, second_team.bay = second_team.bay, first_team.bay
    else:
        delta = int(re.search(r"\d+", sentence)[0]) * (1 if "takes" in sentence else -1)
        first_team.size, second_team.size = first_team.size + delta, second_team.size - delta


def parse_document(kind, text):
    rows = []
    for sentence in re.split(r"(?<=\.) |\n+", text):
        if re.search("bays|operators", sentence):
            if len(rows) == 3:  # a change applies only once all three rows are parsed
                apply_team_change(rows, sentence)
        elif identifiers := extract_fields(ROW_ID_PATTERNS[kind], sentence):
            row = next((row for row in rows if vars(row).items() & identifiers.items()), None)
            if row is None:
                rows.append(row := SimpleNamespace())
            vars(row).update(identifiers | extract_fields(ROW_FIELD_PATTERNS[kind], sentence))
    return SimpleNamespace(rows=rows, **extract_fields(DOCUMENT_PATTERNS, text))


def find_max_row(document, field):
    return find_extreme_row(document, field, max)


def find_min_row(document, field):
    return find_extreme_row(document, field, min)


def find_extreme_row(document, field, aggregate):
    values = [getattr(row, field) for row in document.rows]
    if len(values) < 3:
        raise AttributeError(field)
    assert values.count(aggregate(values)) == 1, "a tie has no single answer"
    return document.rows[values.index(aggregate(values))]


def sum_field(document, field):
    return sum(getattr(row, field) for row in document.rows)


def get_hours(team):
    return (team.end - team.start) / timedelta(hours=1)


# The first matching pattern selects a function of the document and the row that the question identifies.
SOLVERS = {
    "maintenance": {
        "Which bay .* inspection first": lambda document, row: find_min_row(document, "inspection").bay,
        "Who .* inspection first": lambda document, row: find_min_row(document, "inspection").name,
        "Which bay .* the most": lambda document, row: find_max_row(document, "parts").bay,
        "Which bay .* longest": lambda document, row: find_max_row(document, "minutes").bay,
        "[Ww]hich bay": lambda document, row: row.bay,
        "what date .* inspection": lambda document, row: row.inspection,
        "what time .* stopped": lambda document, row: row.start,
        "what time .* running again": lambda document, row: row.start + timedelta(minutes=row.minutes),
        "Who repaired": lambda document, row: row.name,
        "how many minutes": lambda document, row: row.minutes,
        "dollars .* both": lambda document, row: row.parts * document.price + row.minutes * document.rate,
        "dollars did the downtime of all": lambda document, row: sum_field(document, "minutes") * document.rate,
        "dollars .* all three repairs": lambda document, row: sum_field(document, "parts") * document.price,
        "dollars did the new": lambda document, row: row.parts * document.price,
        "replaced in total": lambda document, row: sum_field(document, "parts"),
        "How many .* replace": lambda document, row: row.parts,
    },
    "order": {
        "Who .* highest delivery fee": lambda document, row: find_max_row(document, "fee").name,
        "Who .* lowest price": lambda document, row: find_min_row(document, "price").name,
        "Who .* most boxes": lambda document, row: find_max_row(document, "boxes").name,
        "Who .* arrive first": lambda document, row: find_min_row(document, "delivery").name,
        "Who is the contact": lambda document, row: row.name,
        "what date is payment": lambda document, row: row.delivery + timedelta(days=document.terms),
        "what date .* (arrive|deliver)": lambda document, row: row.delivery,
        "boxes .* in total": lambda document, row: sum_field(document, "boxes"),
        "How many boxes": lambda document, row: row.boxes,
        "dollars does one box": lambda document, row: row.price * (100 - vars(row).get("percent", 0)) / 100,
        "without delivery": lambda document, row: row.boxes * row.price * (100 - vars(row).get("percent", 0)) / 100,
        "including delivery": lambda document, row: (
            row.boxes * row.price * (100 - vars(row).get("percent", 0)) / 100 + row.fee
        ),
        "three delivery fees": lambda document, row: sum_field(document, "fee"),
        "days after the order": lambda document, row: (row.delivery - document.placed).days,
    },
    "roster": {
        "starts later than the others": lambda document, row: find_max_row(document, "start").end,
        "Who .* most shifts": lambda document, row: find_max_row(document, "shifts").name,
        "Who .*lead": lambda document, row: row.name,
        "what time .* start": lambda document, row: row.start,
        "what time .* (end|finish)": lambda document, row: row.end,
        "which bay": lambda document, row: row.bay,
        "How many shifts": lambda document, row: row.shifts,
        "people .* in total": lambda document, row: sum_field(document, "size"),
        "How many people": lambda document, row: row.size,
        "how many hours": lambda document, row: get_hours(row) * row.shifts,
        "person-hours will one shift": lambda document, row: get_hours(row) * row.size,
        "dollars in meal allowances": lambda document, row: row.size * row.shifts * document.meal,
        "dollars .* one shift": lambda document, row: get_hours(row) * document.rate + document.meal,
        "dollars .* whole of next week": lambda document, row: (
            (get_hours(row) * document.rate + document.meal) * row.shifts
        ),
    },
    "incident": {
        "Who .* reopened first": lambda document, row: find_min_row(document, "reopened").name,
        "Who .* most cartons": lambda document, row: find_max_row(document, "stock").name,
        "Who .* most damaged": lambda document, row: find_max_row(document, "damaged").name,
        "Who reported": lambda document, row: row.name,
        "Which bay reopened last": lambda document, row: find_max_row(document, "reopened").bay,
        "which bay": lambda document, row: row.bay,
        "reported first reopen": lambda document, row: find_min_row(document, "reported").reopened,
        "what time .* reopen": lambda document, row: row.reopened,
        "what time .* reported": lambda document, row: row.reported,
        "how many minutes": lambda document, row: (row.reopened - row.reported) / timedelta(minutes=1),
        "insurer pay": lambda document, row: sum_field(document, "damaged") * document.value - document.deductible,
        "dollars is the loss": lambda document, row: row.damaged * document.value,
        "damaged or not": lambda document, row: row.stock,
        "together were not damaged": lambda document, row: (
            sum_field(document, "stock") - sum_field(document, "damaged")
        ),
        "not damaged": lambda document, row: row.stock - row.damaged,
        "damaged in the three bays": lambda document, row: sum_field(document, "damaged"),
        "were damaged": lambda document, row: row.damaged,
    },
}


def format_value(value):
    if isinstance(value, datetime):
        return f"{value:%H:%M}"
    return f"{value:g}" if isinstance(value, float) else str(value)


def solve_question(question, text):
    """Return the answer that `text` supports, or None if a fact is missing."""
    kind = question.id.split("-")[2]
    document = parse_document(kind, text)
    identifying_fields = {"name", "bay", "start", "reopened", *ROW_ID_PATTERNS[kind]}
    matching_rows = [
        row
        for row in document.rows
        if any(
            format_value(value) in question.question
            for field, value in vars(row).items()
            if field in identifying_fields
        )
    ]
    assert len(matching_rows) <= 1, f"{question.id} could mean either of two rows"
    solver = next(solver for pattern, solver in SOLVERS[kind].items() if re.search(pattern, question.question))
    try:
        return format_value(solver(document, matching_rows[0] if matching_rows else None))
    except AttributeError:
        return None


@pytest.fixture(scope="module")
def questions_by_category():
    category_questions = defaultdict(list)
    for question in generate(3600, seed=11, languages=["en"]):
        category_questions[question.category].append(question)
    return category_questions


def solve_per_paragraph(question):
    return [solve_question(question, paragraph) for paragraph in question.context.split("\n\n")]


@pytest.mark.parametrize("category", ["extraction", "cross-paragraph", "arithmetic"])
def test_expected_answer_is_derivable_from_context(questions_by_category, category):
    for question in questions_by_category[category]:
        assert solve_question(question, question.context) == question.answers[0], question


def test_no_single_paragraph_answers_a_cross_paragraph_question(questions_by_category):
    for question in questions_by_category["cross-paragraph"]:
        assert question.answers[0] not in solve_per_paragraph(question), question


def test_one_paragraph_answers_an_extraction_question(questions_by_category):
    for question in questions_by_category["extraction"]:
        assert question.answers[0] in solve_per_paragraph(question), question


def test_sample_covers_every_topic(questions_by_category):
    topics = {
        tuple(question.id.split("-")[2::2]) for questions in questions_by_category.values() for question in questions
    }
    assert topics == {(kind, topic) for kind in SOLVERS for topic in get_localization(kind, "en").questions}
