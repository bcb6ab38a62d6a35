"""Convert the rows of a mapped table to questions."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from types import NoneType
from typing import Any

from thinkworth.runner.importing import limits
from thinkworth.runner.importing.cells import choices as choice_cells
from thinkworth.runner.importing.cells import conversation, expected_answers
from thinkworth.runner.importing.cells.answer_lists import resolve_answer_list
from thinkworth.runner.importing.cells.chat_request import parse_request
from thinkworth.runner.importing.cells.choices import Choices
from thinkworth.runner.importing.cells.expected_answers import AnswerCell, ExpectedAnswer, parse_expected_answer
from thinkworth.runner.importing.cells.file_references import reject_file_reference
from thinkworth.runner.importing.cells.passages import render_passage
from thinkworth.runner.importing.cells.structured_output import parse_field_types, parse_response_format
from thinkworth.runner.importing.column_mapping import MappedColumns
from thinkworth.runner.importing.column_names import normalize_name
from thinkworth.runner.importing.field_paths import walk_value
from thinkworth.runner.importing.fields import FIELDS
from thinkworth.runner.importing.layouts.promptfoo import convert_assertions
from thinkworth.runner.importing.open_ended import has_prose_answers
from thinkworth.runner.importing.table import Fix, Row, RowError, Table, quote_text
from thinkworth.runner.importing.values import PlainScalar, dump_json, is_blank, parse_structure, to_text
from thinkworth.runner.questions.language import detect_language
from thinkworth.runner.questions.question import (
    ANSWERLESS_TYPES,
    DEFAULT_CATEGORY,
    AnswerType,
    Question,
    normalize_category,
)
from thinkworth.runner.scoring.answer_types import get_answer_error, infer_type, is_reference_answer
from thinkworth.runner.scoring.structured.validation import get_schema_error

_EXPECTED_FIELDS = {"answer", "assertion", "rubric"}
_HASHABLE_CELL_TYPES = frozenset({str, PlainScalar, bool, NoneType})


class RowReader:
    def __init__(self, table: Table, mapped_columns: MappedColumns) -> None:
        self._table = table
        self._columns = mapped_columns.group_by_field()
        self._answer_fields = {name: mapped_columns.mapping[name] or "" for name in self._columns.get("answer", ())}
        self._instruction = mapped_columns.instruction
        self._is_strict = not self._columns.keys() & {"response", "grade"}  # reply files skip the prompt validation
        self._allows_blank_answers = table.is_log or not self._is_strict or not self._columns.keys() & _EXPECTED_FIELDS
        self._is_prose_file = bool(self._answer_fields) and has_prose_answers(table, self._columns["answer"][0])
        self._contexts: dict[tuple[object, ...], str] = {}  # cache of rendered contexts, keyed by their cells
        self._passages: dict[str, str] = {}  # interning table for passage strings
        self._categories: dict[str, str] = {}
        self._question_columns = [column for column, field in mapped_columns.mapping.items() if field in FIELDS]
        self._questions: dict[object, dict[object, Question]] = defaultdict(dict)  # by the cells' types, then values
        self._index_base: int | None = None
        self._are_letters: bool | None = None
        self._char_count = 0

    def iter_questions(self) -> Iterator[tuple[Row, Question]]:
        """Yield each valid row with its question, whose id may be empty. Record invalid rows as problems."""
        try:
            self._infer_answer_format()
        except RowError as error:
            self._table.reject_file(str(error), error.fixes)
            return
        read_question = self._read_question if self._is_strict else self._read_repeated_question
        for row in self._table.rows:
            try:
                yield row, read_question(row)
            except RowError as error:
                self._table.reject_row(row, str(error), error.fixes)

    def has_field(self, row: Row, field: str) -> bool:
        """Return whether `row` has `field`, even if empty. In a flat table, missing trailing cells count as empty."""
        return field in self._columns and (self._table.is_flat or self._columns[field][0] in row.cells)

    def get_cell(self, row: Row, field: str) -> Any:
        return row.cells.get(self._columns[field][0]) if field in self._columns else None

    def get_text(self, row: Row, field: str) -> str:
        return to_text(row.cells.get(self._columns[field][0]), field) if field in self._columns else ""

    def _get_cells(self, row: Row, field: str) -> dict[str, Any]:
        return {column: row.cells.get(column) for column in self._columns.get(field, ())}

    def _infer_answer_format(self) -> None:
        """Infer from all rows whether answers identify choices by letter, text or index."""
        rows = list(self._iter_choice_rows())
        self._are_letters = choice_cells.are_answers_letters(rows)
        column, field = next(iter(self._answer_fields.items()), ("", "answer"))
        if field.startswith("index_from_"):
            self._index_base = int(field[-1])
        elif field != "any_answer" or any(set(expected.answers) - set(choices.texts) for expected, choices in rows):
            self._index_base = choice_cells.infer_index_base(rows, column)
        if field == "answer" and self._is_strict and not self._columns.keys() & {"choices", "type"}:
            self._reject_class_labels(column)

    def _reject_class_labels(self, column: str) -> None:
        labels = map(str, self._table.iter_cells(column))
        if normalize_name(column) == "label" and all(label in ("0", "1", "2") for label in labels):
            boolean_fix = Fix("read 1 as yes and 0 as no", {column: "boolean"})
            cause = f"{quote_text(column)} appears to contain class indexes, which the prompt does not define."
            raise RowError(cause, [boolean_fix, Fix("expect the number itself", {column: "any_answer"})])

    def _iter_choice_rows(self) -> Iterator[tuple[ExpectedAnswer, Choices]]:
        for row in self._table.rows if "choices" in self._columns else ():
            with suppress(RowError):  # `iter_questions` reports the error later
                if (choices := self._read_choices(row)).texts:
                    yield self._read_expected(row, has_tools=False), choices

    def _read_repeated_question(self, row: Row) -> Question:
        """Reuse the question of an earlier row with the same cells, since a reply file has a row per configuration."""
        cells = tuple(map(row.cells.get, self._question_columns))
        cell_types = tuple(map(type, cells))  # a quoted and an unquoted scalar are equal strings
        if not _HASHABLE_CELL_TYPES.issuperset(cell_types):
            return self._read_question(row)
        questions = self._questions[cell_types]
        return questions.get(cells) or questions.setdefault(cells, self._read_question(row))

    def _read_question(self, row: Row) -> Question:
        request = None if is_blank(cell := self.get_cell(row, "request")) else parse_request(cell)
        has_question_cell = not is_blank(self.get_cell(row, "question"))
        dialogue = request.conversation if request and not has_question_cell else self._read_conversation(row)
        system, history, text, trailing_turns = dialogue
        if not text:
            raise RowError("the question is empty. Enter it, or remove the row.")
        if self._instruction:
            text = f"{text}\n\n{self._instruction}"
        tools = conversation.parse_tools(self.get_cell(row, "tools")) if "tools" in self._columns else []
        tools = tools or (request.tools if request else [])
        response_format = parse_response_format(self.get_cell(row, "response_format"))
        if response_format and not request and (schema_error := get_schema_error(response_format)):
            raise RowError(f"the schema {schema_error}.")
        context = self._read_context(row)
        expected, choices = self._read_expected_and_choices(row, text, bool(tools))
        answers = expected.answers
        if expected.type is None:
            expected_answers.reject_date_serials(text, answers)
        answer_type = expected.type or self._infer_type(text, answers, choices, context)
        if expected.is_typed and answer_type == "number":
            answers = [expected_answers.normalize_number(answer, detect_language(text)) for answer in answers]
        if self._is_strict and not request:
            reject_file_reference(system, "system prompt")
            reject_file_reference(text, "question")
        self._char_count += len(context) + len(text) + len(system) + sum(map(len, answers))
        self._char_count += len(str(history)) + len(str(tools)) + sum(map(len, choices.texts))
        limits.TOTAL_TEXT.check_value(self._char_count)
        question = Question(
            id=self.get_text(row, "id"),
            category=self._read_category(row),
            context=context,
            question=text,
            answers=tuple(answers),
            type=answer_type,
            choices=tuple(choices.texts),
            tolerance=self.get_text(row, "tolerance") or None,
            system=self._passages.setdefault(system, system) or None,
            history=tuple(history),
            trailing_turns=trailing_turns,
            tools=tuple(tools),
            group=self.get_text(row, "group") or None,
            request=request.body if request else None,
            response_format=response_format or (request.response_format if request else None),
            field_types=parse_field_types(self.get_cell(row, "field_types")) if answer_type == "json" else {},
            variables=self._read_variables(row),
        )
        if cause := get_answer_error(question):
            is_index = answer_type == "choice" and answers[0].isdecimal() and self._answer_fields
            fixes = choice_cells.make_index_fixes(self._columns["answer"][0]) if is_index else []
            raise RowError(cause.rstrip(".") + ".", fixes)
        return question

    def _infer_type(self, text: str, answers: list[str], choices: Choices, context: str) -> AnswerType:
        answer_type = infer_type(text, answers, choices.texts)
        # promptfoo's `equals` requires the exact text, and a reply file's few sentences are still scored by rule.
        may_be_reference = "assertion" not in self._columns and (self._is_strict or self._is_prose_file)
        if answer_type != "text" or not may_be_reference:
            return answer_type
        return "reference" if is_reference_answer(answers, context, is_prose_file=self._is_prose_file) else "text"

    def _read_variables(self, row: Row) -> dict[str, str]:
        """Return the row's variables by column name. An export has them in one object, named "variables"."""
        cells = self._get_cells(row, "variable")
        if "variables" in cells and isinstance(variables := parse_structure(cells["variables"]) or {}, dict):
            del cells["variables"]
            cells |= variables
        return {
            str(name): dump_json(cell, "variable") if isinstance(cell, list | dict) else to_text(cell, "variable")
            for name, cell in cells.items()
        }

    def _read_expected_and_choices(self, row: Row, text: str, has_tools: bool) -> tuple[ExpectedAnswer, Choices]:
        expected = self._read_expected(row, has_tools)
        distractors: list[str] = []
        for column, field in self._answer_fields.items():
            if field == "scored_choices":
                correct_options, distractors = choice_cells.split_scored_choices(row.cells.get(column))
                expected = ExpectedAnswer(correct_options, None)
        if (rubric := self._read_rubric(row)) and expected.type in (None, "rubric"):
            references = [f"Reference answer: {answer}" for answer in expected.answers]
            return ExpectedAnswer(["\n\n".join([rubric, *references])], "rubric"), self._read_choices(row)
        if not expected.answers:
            if expected.type in ANSWERLESS_TYPES or (expected.type is None and self._allows_blank_answers):
                return ExpectedAnswer([], expected.type or "preference"), self._read_choices(row)
            raise RowError("the answer is empty. Enter the expected answer, or remove the row.")
        if "distractor" in self._columns:
            distractors += choice_cells.list_distractors(self._get_cells(row, "distractor"))
        if distractors and expected.type in (None, "choice"):
            choices, letters = choice_cells.shuffle_choices(text, expected.answers, distractors)
            expected = expected._replace(answers=letters)
        elif (choices := self._read_choices(row)).texts:
            letters = choice_cells.to_letters(expected.answers, choices, self._index_base, self._are_letters)
            expected = expected._replace(answers=letters)
        if expected.list_column is not None:
            expected = resolve_answer_list(expected, text, choices.texts, is_strict=self._is_strict)
        return expected, choices

    def _read_rubric(self, row: Row) -> str:
        if isinstance(criteria := self.get_cell(row, "rubric"), list):
            return "\n".join(f"- {to_text(criterion, 'rubric')}" for criterion in criteria)
        return self.get_text(row, "rubric")

    def _read_conversation(self, row: Row) -> conversation.Conversation:
        system = self.get_text(row, "system")
        history = conversation.parse_history(self.get_cell(row, "history")) if "history" in self._columns else []
        cell = None if is_blank(cell := self.get_cell(row, "question")) else cell
        column = self._columns.get("question", [""])[0]
        turns = parse_structure(cell) if self._table.is_flat and column != "question" else cell
        if isinstance(cell, dict) or (isinstance(cell, list) and cell and not conversation.is_conversation(cell)):
            paths = [path for path, value in walk_value(cell, column) if isinstance(value, str)]
            paths = [f"{column}[0]"] if isinstance(cell, list) and len(cell) == 1 and not paths else paths
            fixes = [Fix(f"ask {quote_text(path)}", {path: "question"}) for path in paths[:5]]
            raise RowError("the question must be a string (got a list or an object). Map a nested field.", fixes)
        if not conversation.is_conversation(turns):
            trailing_turns = tuple(conversation.parse_history(self.get_cell(row, "trailing_turns")))
            return conversation.Conversation(system, history, to_text(cell, "question"), trailing_turns)
        dialogue = conversation.parse_conversation(turns, column)
        system = "\n\n".join(filter(None, [system, dialogue.system]))
        return dialogue._replace(system=system, history=history + dialogue.history)

    def _read_expected(self, row: Row, has_tools: bool) -> ExpectedAnswer:
        if "assertion" in self._columns:
            expected = ExpectedAnswer(*convert_assertions(self._get_cells(row, "assertion").values()))
            if expected.answers or expected.type:
                return expected
        cells = [AnswerCell(column, row.cells.get(column), field) for column, field in self._answer_fields.items()]
        cells = [cell for cell in cells if cell.field != "scored_choices"]
        is_strict = self._is_strict and not self._is_prose_file  # prose with figures can resemble a worked solution
        return parse_expected_answer(cells, self._read_type(row), self._table.is_flat, has_tools, is_strict)

    def _read_type(self, row: Row) -> AnswerType | None:
        try:
            return expected_answers.parse_answer_type(self.get_text(row, "type"))
        except RowError as error:
            column = self._columns["type"][0]
            error.fixes = [Fix(f"read {quote_text(column)} as the category", {column: "category"})]
            raise

    def _read_choices(self, row: Row) -> Choices:
        cells = [row.cells.get(column) for column in self._columns.get("choices", ())]
        return Choices() if all(map(is_blank, cells)) else choice_cells.parse_choices(cells)

    def _read_category(self, row: Row) -> str:
        """Return the first-seen spelling of the row's category, so that "Billing." and "billing" are one category."""
        name = self.get_text(row, "category") or DEFAULT_CATEGORY
        return self._categories.setdefault(normalize_category(name), name)

    def _read_context(self, row: Row) -> str:
        """Render the context. If it spans several columns, each part is labelled with its column's name."""
        if "context" not in self._columns:
            return ""
        cells = self._get_cells(row, "context")
        cache_key = tuple(cell if type(cell) is str else id(cell) for cell in cells.values())
        if cache_key not in self._contexts:
            parts = {column: text for column, cell in cells.items() if (text := render_passage(cell, column))}
            if self._is_strict:
                for part in parts.values():
                    reject_file_reference(part, "context")
            text = "\n\n".join(f"{column}: {part}" if len(cells) > 1 else part for column, part in parts.items())
            self._contexts[cache_key] = self._passages.setdefault(text, text)
        return self._contexts[cache_key]
