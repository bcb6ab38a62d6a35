from hypothesis import given, settings
from hypothesis import strategies as st

from thinkworth.runner.questions.question import Question
from thinkworth.runner.service.questions.grid import COLUMNS, to_cells
from thinkworth.runner.service.questions.grid_edits import GridEdits

ORIGINALS = {index: Question(id=f"q{index}", question=f"Belt {index}?", answers=("007",)) for index in range(4)}
CELLS = st.dictionaries(st.sampled_from(COLUMNS), st.text("xyz", min_size=1), min_size=1)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.dictionaries(st.integers(0, 3), st.none() | CELLS), st.lists(CELLS, max_size=3))
def test_edits_round_trip_through_json_and_grid(cells_by_position, added):
    edits = GridEdits(
        changed={position: cells for position, cells in cells_by_position.items() if cells},
        removed={position for position, cells in cells_by_position.items() if not cells},
        added=added,
    )
    restored_edits = GridEdits.model_validate(edits.model_dump(mode="json"))
    assert GridEdits.from_rows(restored_edits.build_rows(ORIGINALS), ORIGINALS) == edits


def test_rebase_matches_by_id_and_preserves_delete_modify_conflicts():
    edits = GridEdits(changed={0: {"answer": "008"}, 1: {"answer": "009"}}, removed={2, 3})
    edited_question = ORIGINALS[2].model_copy(update={"question": "Which belt?"})
    successors = {1: (0, ORIGINALS[1]), 2: (1, edited_question), 3: (2, ORIGINALS[3])}
    expected = GridEdits(
        changed={0: {"answer": "009"}}, removed={2}, added=[to_cells(ORIGINALS[0]) | {"answer": "008"}]
    )
    assert edits.rebase_edits(ORIGINALS, successors) == (expected, ["q0", "q2"])
