"""Search and cached queries on the example run."""

import random

import pytest

from thinkworth.db.tables import AnswerId
from thinkworth.runner.service.review.corrections import OverrideRequest


@pytest.fixture(autouse=True)
def example_run_id(workspace):
    return workspace.submission.load_example()


def test_search_is_literal_and_case_insensitive_over_questions_and_replies(workspace):
    texts = []
    for position, question in enumerate(workspace.runs.load_questions(workspace.runs.get_spec(1))):
        answers = workspace.results.list_question_answers(1, position)
        replies = [text for answer in answers for text in (answer.content, answer.reasoning)]
        texts.append([question.id, question.question, question.context, *replies])
    generator, searches = random.Random(0), [".*", "(", "\\", "%", "_", "'", "nowhere"]
    for text in generator.sample([text for fields in texts for text in fields if len(text) > 10], 40):
        start = generator.randrange(len(text) - 8)
        searches.append(text[start : start + 8].swapcase())
    for search in searches:
        expected = [
            index for index, fields in enumerate(texts) if any(search.lower() in text.lower() for text in fields)
        ]
        assert workspace.results.find_questions(1, None, search, False) == expected, search


def test_override_invalidates_run_cache(workspace):
    def read_state():
        answers = workspace.results.list_question_answers(1, position)
        return (
            position in workspace.results.find_questions(1, None, "", True),
            workspace.results.list_outcomes(1, [position])[0].outcomes[1],
            [len(workspace.review.list_answer_overrides(answer)) for answer in answers],
        )

    correct_rows = (
        row
        for row in workspace.results.list_outcomes(1, range(90))
        if set(map(tuple, row.outcomes.values())) == {("correct",)}
    )
    position = next(correct_rows).position
    assert read_state() == (False, ["correct"], [0, 0, 0, 0, 0])
    workspace.review.override_outcomes(1, OverrideRequest(answers=[AnswerId(1, position, 0)], outcome="wrong"))
    assert read_state() == (True, ["wrong"], [0, 1, 0, 0, 0])
