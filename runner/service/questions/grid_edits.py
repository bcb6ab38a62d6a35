"""Unsaved changes to a grid of questions, in a form that is independent of the rows that are displayed."""

from collections.abc import Iterable, Mapping

from pydantic import BaseModel

from thinkworth.runner.questions.question import Question
from thinkworth.runner.service.questions.grid import COLUMNS, NUMBER_COLUMN, to_cells

type Cells = dict[str, str]


class GridEdits(BaseModel):
    """Unvalidated cell edits. Positions are zero-based and refer to one version of a set."""

    changed: dict[int, Cells] = {}
    removed: set[int] = set()
    added: list[Cells] = []

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, str]], displayed_questions: Mapping[int, Question]) -> GridEdits:
        """Return the difference between a grid's `rows` and the original `displayed_questions`."""
        edits = cls(removed=set(displayed_questions))
        for row in rows:
            if row[NUMBER_COLUMN]:
                edits.removed.discard(position := int(row[NUMBER_COLUMN]) - 1)
                original_cells = to_cells(displayed_questions[position])
                if cells := {name: row[name] for name, text in original_cells.items() if row[name] != text}:
                    edits.changed[position] = cells
            elif cells := {name: row[name] for name in COLUMNS if row[name]}:
                edits.added.append(cells)
        return edits

    @property
    def positions(self) -> set[int]:
        return self.changed.keys() | self.removed

    def build_rows(self, displayed_questions: Mapping[int, Question]) -> list[Cells]:
        """Return the grid's rows for `displayed_questions`, with these edits applied."""
        rows = [
            {NUMBER_COLUMN: str(position + 1), **to_cells(question), **self.changed.get(position, {})}
            for position, question in displayed_questions.items()
            if position not in self.removed
        ]
        return rows + [dict.fromkeys([NUMBER_COLUMN, *COLUMNS], "") | cells for cells in self.added]

    def rebase_edits(
        self, originals: Mapping[int, Question], successors: Mapping[int, tuple[int, Question]]
    ) -> tuple[GridEdits, list[str]]:
        """Rebase these edits onto a later version. Also return the ids of the conflicting questions.

        `successors` maps an original's position to the position and question that have its id in the later version. In
        a delete/modify conflict, the modified question is retained.
        """
        rebased_edits, conflicting_ids = GridEdits(added=list(self.added)), []
        for position in sorted(self.positions):
            base_question, cells = originals[position], self.changed.get(position)
            new_position, successor = successors.get(position, (None, None))
            if successor != base_question and (cells or successor):
                conflicting_ids.append(base_question.id)
            if cells and new_position is not None:
                rebased_edits.changed[new_position] = cells
            elif cells:
                rebased_edits.added.append(to_cells(base_question) | cells)
            elif new_position is not None and successor == base_question:
                rebased_edits.removed.add(new_position)
        return rebased_edits, conflicting_ids
