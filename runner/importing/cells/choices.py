"""Parse a row's choices, and convert its expected answers to choice letters."""

import hashlib
import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from thinkworth.runner.importing.cells.expected_answers import ExpectedAnswer
from thinkworth.runner.importing.column_names import is_plural_column
from thinkworth.runner.importing.table import Fix, RowError, quote_text
from thinkworth.runner.importing.values import parse_structure, to_text
from thinkworth.runner.scoring.parsing.options import parse_options

_LABEL_PATTERN = re.compile(r"\(?([A-Za-z])[.)、．:：]\s*(?=\S)")
_CATCH_ALL_PATTERN = re.compile(r"\b(?:all|none|both|neither) of (?:the above|these)\b|以上|tất cả các", re.IGNORECASE)
_SCORES = {"1": True, "true": True, "0": False, "false": False}


class Choices(NamedTuple):
    texts: Sequence[str] = ()
    labels: Sequence[str] = ()  # choice labels defined by the file; empty if it defines none
    are_quoted: bool = False  # True if `texts` was parsed from a list of strings


def parse_choices(cells: list[Any]) -> Choices:
    labels: list[Any] = []
    are_quoted = isinstance(cells[0], list) and all(type(item) is str for item in cells[0])
    items = cells if len(cells) > 1 else parse_structure(cells[0])
    if isinstance(items, dict):  # ARC's {"text": […], "label": […]}, or {"A": …, "B": …}
        is_parallel = isinstance(items.get("text"), list) and isinstance(items.get("label"), list)
        items, labels = (items["text"], items["label"]) if is_parallel else (list(items.values()), list(items))
    elif not isinstance(items, list):
        text = to_text(items, "choices")
        items = [part for part in text.split("\n" if "\n" in text else "|") if part.strip()]
        if len(items) == 1 and _LABEL_PATTERN.match(text := text.replace(" ) ", ") ")):  # "a) 3, b) 4" on one line
            items = list(parse_options(text, ()).values()) or items
    elif items and all(isinstance(item, dict) and "text" in item for item in items):
        items, labels = [item["text"] for item in items], [item.get("label") for item in items]
    texts = [to_text(item, "choice") for item in items]
    while texts and not texts[-1]:
        texts.pop()
    if "" in texts:
        raise RowError(f"choice {texts.index('') + 1} is empty, which would shift the later letters. Enter its text.")
    if len(texts) == 1:
        raise RowError("the row has only 1 choice. Separate choices with | or line breaks, or use a column for each.")
    _check_choice_count(texts)
    matches = [_LABEL_PATTERN.match(text) for text in texts]
    if all(match and match[1].upper() == letter for match, letter in zip(matches, ascii_uppercase, strict=False)):
        texts = [_LABEL_PATTERN.sub("", text, count=1) for text in texts]  # `format_choices` adds the letters
    return Choices(texts, [to_text(label, "choice") for label in labels][: len(texts)], are_quoted)


def infer_index_base(rows: Sequence[tuple[ExpectedAnswer, Choices]], column: str) -> int | None:
    """Return 0 or 1 if every answer in `rows` is a choice index, else None. Raise RowError if the base is ambiguous.

    One row is not enough: "2" may be the second choice, the third, or the choice with the text "2".
    """
    unlabelled_rows = [(expected.answers, choices.texts) for expected, choices in rows if not choices.labels]
    answers = [(answer, texts) for row_answers, texts in unlabelled_rows for answer in row_answers]
    if not all(re.fullmatch("[0-9]{1,2}", answer) and int(answer) <= len(texts) for answer, texts in answers):
        return None
    are_texts = all(answer in texts for answer, texts in answers)
    # Unquoted numbers may be indexes even if they equal a quoted choice, as in MMLU.
    if are_texts and not (answers and all(answer.is_typed and choices.are_quoted for answer, choices in rows)):
        return None
    has_zero = any(int(answer) == 0 for answer, _ in answers)
    if are_texts or has_zero == any(int(answer) == len(texts) for answer, texts in answers):
        fixes = make_index_fixes(column) + [Fix("read them as a choice's text", {column: "any_answer"})] * are_texts
        raise RowError("The answers are choice indexes, which could start from 0 or from 1. Use letters: A, B…", fixes)
    return 0 if has_zero else 1


def are_answers_letters(rows: Sequence[tuple[ExpectedAnswer, Choices]]) -> bool | None:
    """Return whether the answers identify choices by letter (True) or text (False), or None if mixed or unknown."""
    letter_flags = {
        _is_letter(answer, choices)
        for expected, choices in rows
        for answer in expected.answers
        if _is_letter(answer, choices) != (answer in choices.texts)
    }
    return letter_flags.pop() if len(letter_flags) == 1 else None


def to_letters(answers: Sequence[str], choices: Choices, index_base: int | None, are_letters: bool | None) -> list[str]:
    """Convert `answers` that are indexes or file-defined labels to the letters used in the prompt."""
    if choices.labels:
        letter_by_label = dict(zip(choices.labels, ascii_uppercase, strict=False))
        answers, are_letters = [letter_by_label.get(answer, answer) for answer in answers], True
    elif index_base is not None:
        answers, are_letters = [_convert_index(answer, choices, index_base) for answer in answers], True
    return [_disambiguate_answer(answer, choices, are_letters) for answer in answers]


def _is_letter(answer: str, choices: Choices) -> bool:
    return len(answer) == 1 and answer.upper() in ascii_uppercase[: len(choices.texts)]


def _disambiguate_answer(answer: str, choices: Choices, are_letters: bool | None) -> str:
    """Resolve an `answer` that is both a letter and a choice's text, such as C among Java, C and Python."""
    if not _is_letter(answer, choices) or answer not in choices.texts:
        return answer
    letter_index, text_index = ascii_uppercase.index(answer.upper()), choices.texts.index(answer)
    candidates = [f"{ascii_uppercase[index]}. {choices.texts[index]}" for index in (letter_index, text_index)]
    if are_letters is None and letter_index != text_index:
        alternatives = " or ".join(map(quote_text, candidates))
        raise RowError(f"the answer {quote_text(answer)} matches two choices. Use {alternatives}.")
    return answer if letter_index == text_index else candidates[0 if are_letters else 1]


def make_index_fixes(column: str) -> list[Fix]:
    return [Fix(f"count the first choice as {base}", {column: f"index_from_{base}"}) for base in (0, 1)]


def _convert_index(answer: str, choices: Choices, index_base: int) -> str:
    if not answer.isdecimal() or not 0 <= int(answer[:9]) - index_base < len(choices.texts):
        max_index = len(choices.texts) - 1 + index_base
        raise RowError(f"the answer must be an index from {index_base} to {max_index} (got {quote_text(answer)}).")
    return ascii_uppercase[int(answer) - index_base]


def list_distractors(cells: dict[str, Any]) -> list[str]:
    """List the distractors in `cells`, which are keyed by column. A cell of a plural column may contain several."""
    items: list[Any] = []
    for column, cell in cells.items():
        value = parse_structure(cell) if is_plural_column(column) else cell
        if isinstance(value, str) and is_plural_column(column):
            value = value.split(next((separator for separator in ("\n", "|") if separator in value), "; "))
        items += value if isinstance(value, list) else [value]
    return [text for item in items if (text := to_text(item, "distractor"))]


def split_scored_choices(cell: Any) -> tuple[list[str], list[str]]:
    """Split {"text": 1, …}, or parallel lists of texts and scores, into correct and incorrect options."""
    record = parse_structure(cell)
    pairs = list(record.items()) if isinstance(record, dict) else []
    lists = [value for _, value in pairs if isinstance(value, list)]
    if len(lists) == len(pairs) == 2 and len(lists[0]) == len(lists[1]):
        pairs = list(zip(*lists, strict=True))
    scores = [_SCORES.get(to_text(score, "score").lower().removesuffix(".0")) for _, score in pairs]
    if not scores or None in scores:
        raise RowError('scored_choices must map each option to 1 or 0, as in {"correct": 1, "incorrect": 0}.')
    options = [(to_text(text, "choice"), score) for (text, _), score in zip(pairs, scores, strict=True)]
    return [text for text, score in options if text and score], [text for text, score in options if text and not score]


def shuffle_choices(question: str, answers: Sequence[str], distractors: Sequence[str]) -> tuple[Choices, list[str]]:
    """Merge `answers` and `distractors`, and return the choices with the letters of `answers`.

    The order is a hash of the texts alone, so it is deterministic and independent of which option is correct.
    """
    digests = {text: hashlib.blake2b(f"{question}\0{text}".encode()).digest() for text in (*answers, *distractors)}
    texts = sorted(digests, key=lambda text: (bool(_CATCH_ALL_PATTERN.search(text)), digests[text]))
    if len(texts) == len(answers):
        raise RowError("no distractor differs from the expected answer. Add one.")
    _check_choice_count(texts)
    return Choices(texts), [ascii_uppercase[texts.index(answer)] for answer in answers]


def _check_choice_count(texts: Sequence[str]) -> None:
    if len(texts) > len(ascii_uppercase):
        raise RowError(f"a row must have at most 26 choices (got {len(texts):,}). Remove some.")
