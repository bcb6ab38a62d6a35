"""Decide whether several answers in one cell are all required, or are alternatives."""

import json
import re
from collections.abc import Sequence

from thinkworth.runner.importing.cells.expected_answers import ExpectedAnswer
from thinkworth.runner.importing.table import Fix, RowError, quote_list
from thinkworth.runner.scoring.parsing.options import parse_options, resolve_letters

_MULTI_SELECT_PATTERN = re.compile(
    r"\ball that apply|\b(?:select|choose|pick|mark|tick|check) (?:all|every|both|two|three|four|[2-9])\b"
    r"|多选|多项选择|选出所有|chọn tất cả|chọn (?:hai|ba|các)\b",
    re.IGNORECASE,
)
_PLURAL_QUESTION_PATTERN = re.compile(
    r"(?:^|[.?!] )(?:list|enumerate|sort|order|rank|arrange|extract|(?:select|choose) the)\b"
    r"|\b(?:name|give|identify|find|select|state|extract|return|write) (?:all|every|both)\b"
    r"|\b(?:name|give|identify|find|state) the (?:\w+ ){1,2}\w+[^\Wsu]s\b"
    r"|\b(?:name|give|identify|which|what|are|were)(?: the)? (?:two|three|four|five|six|seven|[2-9])\b"
    r"|\b(?:what|which|who) (?:are|were)\b|\b(?:what|which) (?:\w+ )?(?!is\b|was\b|has\b|does\b)\w+[^\Wsu]s\b"
    r"|\bwhich of\b.{0,60}\b(?:are|were)\b|\bname the \w+s\b|哪些|哪[两几三四]|列出|列举|liệt kê|những .{0,40}\bnào\b",
    re.IGNORECASE,
)
_NUMBER_PATTERN = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")


def resolve_answer_list(
    expected: ExpectedAnswer, question: str, choices: Sequence[str], *, is_strict: bool
) -> ExpectedAnswer:
    """Merge the answers of `expected` into one if all are required. Raise RowError if the row is ambiguous.

    Without `is_strict`, a list of free-text answers is read as alternatives.
    """
    column, options = str(expected.list_column), parse_options(question, choices)
    letter_sets = {resolve_letters(answer, options) for answer in expected.answers} if options else set()
    if letter_sets and all(letter_sets):
        if len(letter_sets) == 1:
            return expected
        if expected.requires_all or _MULTI_SELECT_PATTERN.search(question):
            return ExpectedAnswer([", ".join(sorted(frozenset().union(*letter_sets)))], expected.type)
    elif expected.requires_all:
        return ExpectedAnswer([json.dumps(expected.answers, ensure_ascii=False)], "list")
    elif not is_strict or not _may_require_all(expected, question):
        return expected
    all_fix = Fix("require all of a row's answers", {column: "all_answers"})
    cause = f"the answers {quote_list(expected.answers)} could mean all of them or any one. Map the column explicitly."
    raise RowError(cause, [all_fix, Fix("accept any one of them", {column: "any_answer"})])


def _may_require_all(expected: ExpectedAnswer, question: str) -> bool:
    if expected.is_typed and all(map(_NUMBER_PATTERN.fullmatch, expected.answers)):  # e.g. an equation's roots
        return len(set(map(float, expected.answers))) > 1
    # Hugging Face's DROP stores both an answer's parts and its alternatives in `spans`.
    is_plural = str(expected.list_column).endswith("spans") or bool(_PLURAL_QUESTION_PATTERN.search(question[-500:]))
    return is_plural and not _are_aliases(expected.answers)


def _are_aliases(answers: Sequence[str]) -> bool:
    """Return whether the shortest answer is a substring of all the others, as "Lind" is of "Mara Lind"."""
    shortest_answer = min(answers, key=len).casefold()
    return len(shortest_answer) > 2 and all(shortest_answer in answer.casefold() for answer in answers)
