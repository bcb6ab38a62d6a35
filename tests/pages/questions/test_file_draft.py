"""Column corrections of an unsaved file."""

import pytest

from thinkworth.pages.questions import file_draft


@pytest.mark.parametrize(
    ("corrections", "content", "expected_corrections"),
    [
        ({"Frage": "question", "Notiz": None}, b"Frage,answer\nWho?,Mara", {"Frage": "question"}),
        ({"Column 1": "question", "Column 2": "answer"}, b"question,answer\nWho?,Mara", {}),
        ({"item.ask": "question"}, b"item,question,answer\n7,Who?,Mara", {}),
    ],
)
def test_inapplicable_corrections_are_dropped_for_next_file(corrections, content, expected_corrections):
    draft = file_draft.FileDraft("corrected.csv", content, "a missing sheet", corrections)
    assert [question.question for question in draft.load_preview().questions] == ["Who?"]
    assert draft.corrections == expected_corrections
