import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thinkworth.db.tables import AcceptedAnswer
from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.questions import preview_questions
from thinkworth.runner.questions.question import Question
from thinkworth.runner.service.questions.grid import COLUMNS, NUMBER_COLUMN, parse_rows, to_cells
from thinkworth.runner.service.questions.rows import compute_digest
from thinkworth.runner.service.questions.sets import DELETED_SETS, NewSet, Revision

TOOL = {"type": "function", "function": {"name": "stop", "parameters": {"type": "object"}}}
TURNS = ({"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"})
QUESTIONS = [
    Question(id="007", question="Which belt?", answers=("007", "None"), system="Be brief.", history=TURNS),
    Question(id="b", question="Stop.", answers=('{"name":"stop","arguments":{}}',), type="tool_call", tools=(TOOL,)),
    Question(id="c", category="billing", question="Which?", answers=("B",), type="choice", choices=("a | b", "c")),
    Question(id="d", context=" a\n\nb ", question="Rate?", answers=("2.10",), type="number", tolerance="2%"),
    Question(id="e", question="Code?", answers=("a|b", "c", "d"), type="regex"),
]


def save_set(sets, name="mine", questions=QUESTIONS):
    return sets.save_set(NewSet(name=name, source="a test", questions=questions))


def import_csv(sets, text, **kwargs):
    return sets.save_set(NewSet.from_file(preview_questions(text.encode(), "mine.csv"), "mine.csv", **kwargs))


def build_rows(originals):
    return [{NUMBER_COLUMN: str(position + 1), **to_cells(question)} for position, question in originals.items()]


def build_row(**cells):
    return dict.fromkeys([NUMBER_COLUMN, *COLUMNS], "") | cells


def edit_question(sets, saved_set, position, cells):
    originals = sets.get_questions_at(saved_set.id, [position])
    revision, errors = parse_rows([build_rows(originals)[0] | cells], originals)
    assert errors == []
    return sets.revise_set(saved_set.id, revision)


def test_unedited_grid_yields_empty_revision():
    originals = dict(enumerate(QUESTIONS))
    assert parse_rows(build_rows(originals), originals) == (Revision(), [])


@pytest.mark.parametrize("position", range(len(QUESTIONS)))
def test_edit_changes_one_field_in_new_version(sets, position):
    first_version = save_set(sets)
    new_version = edit_question(sets, first_version, position, {"question": "None"})
    expected = list(QUESTIONS)
    expected[position] = expected[position].model_copy(update={"question": "None"})
    assert (new_version.version, sets.load_questions(new_version.id)) == (2, expected)
    assert sets.load_questions(first_version.id) == QUESTIONS


TEXT_FRAGMENTS = st.sampled_from([*"ab王|[]{}\"',\\ \n", "007", "None", "#### "])
TEXTS = st.lists(TEXT_FRAGMENTS, min_size=1, max_size=4).map("".join).map(str.strip).filter(bool)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(TEXTS, min_size=2, max_size=4, unique=True))
def test_multiple_answers_round_trip_through_cells(answers):
    question = Question(id="a", question="Which?", answers=tuple(answers))
    revision, errors = parse_rows([build_row(**to_cells(question))], {})
    assert (revision.added, errors) == ([question], [])


def test_adding_regex_preserves_other_answers_separate(sets):
    cell = to_cells(QUESTIONS[4])["also accepted"].replace('"d"', '"d", "e"')
    new_version = edit_question(sets, save_set(sets), 4, {"also accepted": cell})
    assert sets.load_questions(new_version.id)[4].answers == ("a|b", "c", "d", "e")


def test_rows_are_removed_and_added(sets):
    first_version = save_set(sets)
    originals = sets.get_questions_at(first_version.id, [1, 2])
    added_row = build_row(question="How many?", answer="3", category="Billing")
    revision, _ = parse_rows([build_rows(originals)[1], build_row(), added_row], originals)
    assert sets.load_questions(sets.revise_set(first_version.id, revision).id) == [
        QUESTIONS[0],
        *QUESTIONS[2:],
        Question(id="q6", category="billing", question="How many?", answers=("3",), type="number"),
    ]


def test_every_invalid_row_is_reported():
    rows = [
        build_row(question="Who?"),
        build_row(),
        build_row(question="How many?", answer="Oslo", type="number"),
        build_row(question="Who?", answer="Al", id="x"),
        build_row(question="Who else?", answer="Bo", id="x"),
        build_row(category="general", type="text"),
    ]
    causes = {error.row: error.cause for error in parse_rows(rows, {})[1]}
    expected = {1: "answer is empty", 3: "not one number", 5: "also in row 4", 6: "question is empty"}
    assert causes.keys() == expected.keys()
    assert all(message in causes[row] for row, message in expected.items())


@pytest.fixture
def reviewed_set(workspace, sets):
    with workspace.store.begin_write() as session:
        session.add(AcceptedAnswer(question_digest=compute_digest(QUESTIONS[0]), answer="seven", who="a test"))
    return save_set(sets)


@pytest.mark.parametrize(
    ("cells", "expected_answers"),
    [({"category": "parts"}, ("007", "None", "seven")), ({"question": "Which belt was it?"}, ("007", "None"))],
)
def test_edit_does_not_copy_accepted_answer_into_expected_answers(sets, reviewed_set, cells, expected_answers):
    saved_set = edit_question(sets, reviewed_set, 0, cells)
    assert sets.load_questions(saved_set.id)[0].answers == expected_answers
    assert sets.load_questions(saved_set.id, include_accepted=False)[0].answers == ("007", "None")


def test_typed_accepted_answer_becomes_expected_answer(sets, reviewed_set):
    saved_set = sets.revise_set(
        reviewed_set.id, Revision(replaced=sets.get_questions_at(reviewed_set.id, [0]), literal_answers=True)
    )
    assert sets.load_questions(saved_set.id, include_accepted=False)[0].answers == ("007", "None", "seven")


def test_history_records_new_versions_renames_and_deletions(workspace, sets):
    save_set(sets)
    sets.rename_set(save_set(sets).id, "ours")
    sets.delete_set(sets.get_latest_version("ours").id)
    assert [change.summary for change in workspace.change_log.list_changes("set:ours")] == [
        'Deleted every version of "ours".',
        'Renamed from "mine" to "ours".',
        "Saved version 1 from a test, with 5 questions.",
    ]
    assert len(workspace.change_log.list_changes(DELETED_SETS)) == 1


def test_edit_of_stale_version_is_rejected(sets):
    first_version = save_set(sets)
    edit_question(sets, first_version, 0, {"answer": "008"})
    with pytest.raises(UserError, match="Version 2 was saved since"):
        edit_question(sets, first_version, 3, {"answer": "3"})


@pytest.mark.parametrize(
    ("revision", "cause"),
    [
        (Revision(removed=set(range(5))), "at least one question"),
        (Revision(removed={5}), "from 0 to 4"),
        (Revision(added=QUESTIONS[1:2]), "ids: .b."),
    ],
)
def test_invalid_revision_stores_nothing(sets, revision, cause):
    first_version = save_set(sets)
    with pytest.raises(UserError, match=cause):
        sets.revise_set(first_version.id, revision)
    assert sets.list_versions() == [first_version]


def test_appended_questions_continue_id_sequence(sets):
    import_csv(sets, "question,answer\nOne?,1\nTwo?,2")
    extended_set = import_csv(sets, "question,answer\nThree?,3", append=True)
    assert [(question.id, question.answers[0]) for question in sets.load_questions(extended_set.id)] == [
        ("q1", "1"),
        ("q2", "2"),
        ("q3", "3"),
    ]


@pytest.mark.parametrize("name", [" ", "quick", "mine@2", "x" * 301])
def test_invalid_set_names_are_rejected(sets, name):
    with pytest.raises(UserError, match="name"):
        import_csv(sets, "question,answer\nOne?,1", name=name)


def test_deleted_set_id_does_not_resolve_to_same_named_set(sets):
    deleted_set = save_set(sets)
    sets.delete_set(deleted_set.id)
    new_set = save_set(sets)
    for action in (sets.delete_set, lambda set_id: sets.rename_set(set_id, "other")):
        with pytest.raises(UserError, match="No saved set"):
            action(deleted_set.id)
    assert (sets.list_versions(), sets.load_questions(new_set.id)) == ([new_set], QUESTIONS)


def test_search_is_literal(sets):
    saved_set = save_set(sets)
    assert [list(sets.search_questions(saved_set.id, text)) for text in ("WHICH", "billing", "%")] == [[0, 2], [2], []]


def test_version_digest_hashes_json_lines(sets):
    lines = "\n".join(question.model_dump_json(exclude_defaults=True) for question in QUESTIONS)
    assert save_set(sets).digest == hashlib.sha256(lines.encode()).hexdigest()


def test_symbolic_answer_has_same_digest_as_text_and_expression():
    def compute_digests(expected):
        return {
            compute_digest(Question(id="q", question="Simplify.", answers=(expected,), type=answer_type))
            for answer_type in ("text", "expression")
        }

    assert (len(compute_digests("3x+7")), len(compute_digests("Paris"))) == (1, 2)
