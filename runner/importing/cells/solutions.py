"""Extract the final answer from a worked solution."""

import re

from thinkworth.runner.importing.table import Fix, RowError, quote_text

_HASH_MARKER = re.compile(r"(?:^|\s)#### *+([^\n#]++)\Z")
_BOX_START_PATTERN = re.compile(r"\\(?:boxed|fbox)(?:\s*\{| ([^\s$]+))")
_BRACE_PATTERN = re.compile(r"\\.|[{}]", re.DOTALL)
_STATED_ANSWER_PATTERN = re.compile(
    r"(?:\b[Tt]he (?:final |correct )?answer is:?|(?:^|\n|[.。] )\**(?:Final [Aa]nswer|Answer|Đáp án)\**:\**"
    r"|答案(?:是|为|[:：]))"
    r"\s*([^\n]{1,60}?)[.。]?\Z"
)
_THINKING_PATTERN = re.compile(r"\A<think>.*?</think>\s*", re.DOTALL)
_SENTENCE_BREAK = re.compile(r"\w\w[.!] +[A-Z]|[。\n]")
_CLAUSE = re.compile(rf"{_SENTENCE_BREAK.pattern}|^not |\b(?:because|since|but)\b|(?:[a-z]{{2}},? [a-z]+.*){{3}}")
_CALCULATION = re.compile(r"[\d)] ?= ?\$?-?\d")
_DERIVATION = re.compile(r"\d\D*\b(?:so|therefore|thus|hence|vậy)\b\D*\d|\d\D*(?:所以|因此)\D*\d", re.IGNORECASE)
_ARITHMETIC_STEP = re.compile(r"\d ?[-+*/×x÷] ?\$?\d[\d.,]* ?= ?\$?-?\d")
_MAX_BOX_COUNT = 100


def extract_final_answer(text: str, column: str, *, is_declared: bool, is_strict: bool) -> str:
    """Return the final answer that `text` marks, or `text` itself if it is not a worked solution.

    `is_declared` means that the user mapped `column` to worked_solution. With `is_strict`, a solution whose final
    answer is ambiguous raises RowError; without, it is returned unchanged.
    """
    if len(text) < 6 and not is_declared:
        return text
    text = _THINKING_PATTERN.sub("", text) or text
    if "####" in text and (marker := _HASH_MARKER.search(text)):
        return marker[1]
    verbatim_fix = Fix(f"expect the whole text of {quote_text(column)}", {column: "any_answer"})
    if boxes := _list_boxes(text):
        if is_declared or len(set(boxes)) == 1:
            return boxes[-1]
        if is_strict:
            fixes = [Fix("expect the last boxed value", {column: "worked_solution"}), verbatim_fix]
            raise RowError(f"the solution has {len(set(boxes))} different boxed values. Box only the answer.", fixes)
    elif (match := _STATED_ANSWER_PATTERN.search(text[-200:])) and not _CLAUSE.search(match[1]):
        return match[1].strip("* ")
    elif is_declared or (is_strict and _resembles_unmarked_solution(text, column)):
        hint = r'End it with "#### 42" or \boxed{42}, or map the column that has the final answer.'
        raise RowError(f"the answer appears to be a worked solution that marks no final answer. {hint}", [verbatim_fix])
    return text


def resembles_solution(text: str, column: str) -> bool:
    return "####" in text or "\\boxed" in text or _resembles_unmarked_solution(text, column)


def _resembles_unmarked_solution(text: str, column: str) -> bool:
    tail = text[-300:]
    if _DERIVATION.search(tail) or ("=" in tail and len(_ARITHMETIC_STEP.findall(tail)) > 1):
        return True
    if len(text) < 30 or text.count(" ") < 5:
        return False
    is_named_solution = "solution" in column.casefold()
    return bool(_SENTENCE_BREAK.search(text) and (is_named_solution or _CALCULATION.search(text)))


def _list_boxes(text: str) -> list[str]:
    boxes: list[str] = []
    offset = 0
    while len(boxes) < _MAX_BOX_COUNT and (start_match := _BOX_START_PATTERN.search(text, offset)):
        offset, depth = start_match.end(), 1
        if start_match[1]:
            boxes.append(start_match[1].rstrip("."))
            continue
        for brace in _BRACE_PATTERN.finditer(text, offset):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if depth == 0:
                boxes.append(text[offset : brace.start()].strip())
                offset = brace.end()
                break
        else:
            break
    return list(filter(None, boxes))
