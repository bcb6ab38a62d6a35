"""Match columns to fields by their common names in English, Chinese and Vietnamese."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from thinkworth.runner.importing.fields import ANSWER_FIELDS, FIELDS, get_base_field

# These column names take precedence over "answer", which may then be a model's output.
_EXPECTED_NAMES = (
    "expected answer, expected answers, correct answer, correct answers, accepted answers, accepted answer, "
    "acceptable answers, right answer, gold answer, gold answers, golden answer, golden answers, reference answer, "
    "ground truth, ground truths, answer key, final answer, expected output, expected response, expected result, "
    "expected, correct option, correct choice, expected call, expected tool call, "
    "标准答案, 正确答案, 参考答案, 预期答案, 期望答案, 標準答案, 正確答案, 參考答案, 预期输出, 期望输出, 正确选项, "
    "đáp án đúng, đáp án chuẩn, câu trả lời đúng, đáp án mong đợi, kết quả mong đợi"
)
# If two columns match one field, the earlier name takes precedence.
_NAMES_BY_FIELD = {
    "id": "id, question id, qid, sample id, test id, case id, task id, unique id, uid, uuid, no, #, nr, index, idx, "
    "编号, 序号, 题号, 編號, 序號, 題號, mã, mã câu hỏi, mã số, stt, số thứ tự",
    "category": "category, categories, topic, subject, domain, section, skill, tag, "
    "类别, 分类, 類別, 分類, 主题, 科目, 领域, danh mục, thể loại, phân loại, chủ đề, nhóm, loại, lĩnh vực",
    "context": "context, contexts, reference contexts, retrieved contexts, retrieval context, passage, passages, "
    "paragraph, document, documents, article, story, background, source text, task prefix, "
    "原文, 上下文, 文章, 段落, 材料, 背景, 文档, ngữ cảnh, đoạn văn, bối cảnh, văn bản, tài liệu, bài đọc",
    "question": "question, questions, question text, question stem, stem, query, problem, user input, prompt, "
    "instruction, input, inputs, messages, q, 问题, 题目, 题干, 問題, 題目, 提问, 输入, 问, "
    "câu hỏi, nội dung câu hỏi, đề bài, hỏi, customer question, user question, customer message, user message",
    "answer": f"{_EXPECTED_NAMES}, answer, answers, answer text, target, targets, ideal, gold, reference, references, "
    "a, answer number, gold label, solution, correct, output, completion, label, "
    "答案, 回答, 答, 输出, đáp án, các đáp án, câu trả lời, trả lời, đáp, "
    "ideal answer, ideal response, ideal reply, expected reply, reference response, reference reply",
    "rubric": "rubric, rubrics, grading rubric, grading criteria, evaluation criteria, 评分标准, tiêu chí chấm điểm",
    "group": "group, group id, cluster, cluster id",
    "response_format": "response format, response schema, json schema, output schema, schema",
    "field_types": "field types",
    "request": "request",
    "trailing_turns": "trailing turns",
    "variable": "variables",
    "choices": "choices, options, multiple choice targets, answer choices, answer options, 选项, 選項, lựa chọn, "
    "các lựa chọn, phương án",
    "type": "answer type, type, 答案类型, 答案類型, 类型, 類型, loại đáp án, kiểu đáp án, kiểu",
    "tolerance": "tolerance, 容差, 误差, 允许误差, dung sai, sai số",
    "system": "system, system prompt, system message, 系统提示, 系统提示词, lời nhắc hệ thống",
    "history": "history, earlier turns, chat history, conversation history, 历史, 对话历史, lịch sử, lịch sử hội thoại",
    "tools": "tools, functions, 工具, công cụ",
    "assertion": "assert",
    "response": "response, reply, model response, model output, model answer, prediction, actual output, completion, "
    "output, 回复, 模型回答, 模型输出, phản hồi",
    "configuration": "configuration, model, 配置, cấu hình",
    "reasoning": "reasoning, reasoning content, 思考, 思考过程, suy luận",
    "finish_reason": "finish reason, stop reason",
    "tool_calls": "tool calls",
    "grade": "grade",
    "judge": "judge, judge model, grader",
    "prompt_tokens": "prompt tokens, input tokens",
    "completion_tokens": "completion tokens, output tokens",
    "latency_ms": "latency ms",
}
_ALIAS_NAMES = "aliases, answer aliases, other answers, alternative answers, also accept, 其他答案, 别名, đáp án khác"
# Low-confidence column names are not matched in reply files, which have no preview for correcting the mapping.
_WEAK_NAMES = (
    "uid, uuid, no, #, nr, index, idx, categories, topic, subject, domain, section, skill, tag, "
    "document, documents, passages, article, story, background, options"
)
_PARENTHESES_PATTERN = re.compile(r"\([^()]*\)")
_ASSERTION_PATTERN = re.compile(r"__expected\d*", re.IGNORECASE)
_METADATA_PATTERN = re.compile(r"^(?:__metadata:|metadata\.)")
_NUMBERED_CHOICE = re.compile(r"(?:choice|option|选项|選項|luachon|phuongan)(\d{1,2}|[a-j])")
_DISTRACTOR_PATTERN = re.compile(
    r"(?:distractor|(?:incorrect|wrong)(?:answer|option|choice|(?=\d))"
    r"|错误答案|错误选项|干扰项|dapansai)(?:s|\d{1,2}|[a-j])?"
)
_NUMBERED_ANSWER = re.compile(r"(?:(?:accepted|alternative|alt|expected|correct)?answer|答案|dapan)(\d{1,2}|[a-h])")


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Remove case, spaces, accents and parenthesized text from `name`: "Đáp án (bắt buộc)" becomes "dapan"."""
    text = _PARENTHESES_PATTERN.sub("", unicodedata.normalize("NFKD", _METADATA_PATTERN.sub("", name[:80]))).casefold()
    return "".join(char for char in text.replace("đ", "d") if char.isalnum() or char == "#")


def _rank_names(names: str) -> dict[str, int]:
    return {normalize_name(name): rank for rank, name in enumerate(names.split(", "))}


_RANKS = {field: _rank_names(names) for field, names in _NAMES_BY_FIELD.items()}
_ALIAS_RANKS, _WEAK_RANKS = _rank_names(_ALIAS_NAMES), _rank_names(_WEAK_NAMES)
_KNOWN_NAMES = {name for ranks in _RANKS.values() for name in ranks}


class ColumnMatches(NamedTuple):
    mapping: dict[str, str | None]
    conflicts: dict[str, list[str]]  # equally ranked columns, by field name


def is_plural_column(column: str) -> bool:
    """Return whether the name `column` implies that a cell may list several values."""
    name = normalize_name(column)
    return name.endswith("s") or name in _ALIAS_RANKS or name == "cacdapan"


def is_supplementary_column(column: str) -> bool:
    """Return whether `column` adds aliases or distractors to another column's answer."""
    return normalize_name(column) in _ALIAS_RANKS or bool(_DISTRACTOR_PATTERN.fullmatch(normalize_name(column)))


def is_known_column(column: str) -> bool:
    return normalize_name(column) in _KNOWN_NAMES


@lru_cache(maxsize=4096)
def match_name(name: str) -> str | None:
    """Return the field that a column called `name` would map to, if it were the only column."""
    return match_columns([name]).mapping[name]


def has_question_and_answer(columns: Sequence[str]) -> bool:
    fields = set(map(get_base_field, match_columns(columns).mapping.values()))
    return "question" in fields and any(field in fields for field in ("answer", "assertion", "rubric"))


def match_columns(
    columns: Sequence[str], fields: Collection[str] = FIELDS, empty_columns: Collection[str] = ()
) -> ColumnMatches:
    """Map `columns` to `fields` by name. If two match one field, a column not in `empty_columns` is preferred."""
    matches = ColumnMatches(dict.fromkeys(columns), {})
    mapping = matches.mapping
    if assertions := [column for column in columns if _ASSERTION_PATTERN.fullmatch(column) or column == "assert"]:
        _match_promptfoo_columns(mapping, assertions)
        fields = [field for field in fields if field not in ("answer", "type", *mapping.values())]
    letter_columns = [column for column in columns if re.fullmatch("[a-j]", normalize_name(column))]
    if sorted(map(normalize_name, letter_columns))[:2] == ["a", "b"]:
        mapping.update(dict.fromkeys(letter_columns, "choices"))
    is_reply_file = "response" in fields
    if is_reply_file and "answer" in mapping:
        mapping["answer"] = "answer"
    # Reverse order, so that a reply file maps "output" to the response instead of the answer.
    for field in reversed([field for field in fields if field in _RANKS and field not in mapping.values()]):
        _assign_field(matches, field, empty_columns, is_reply_file)
    if not assertions:
        _match_numbered_columns(mapping)
    if {"answer", "assertion", "rubric"}.isdisjoint(mapping.values()):
        _match_declared_answer(mapping, fields)
    if "distractor" in fields and "choices" not in mapping.values():
        mapping |= {column: "distractor" for column in columns if _DISTRACTOR_PATTERN.fullmatch(normalize_name(column))}
    if "context" not in mapping.values():  # "input" is the context if another column is the question
        mapping |= {name: "context" for name in columns if name.strip().casefold() == "input" and not mapping[name]}
    return matches


def _assign_field(matches: ColumnMatches, field: str, empty_columns: Collection[str], is_reply_file: bool) -> None:
    ranks = _RANKS[field]
    names = ranks.keys() - _WEAK_RANKS if is_reply_file else ranks
    columns = [column for column, target in matches.mapping.items() if not target and normalize_name(column) in names]
    if field != "category":  # metadata must not affect the prompt or the score
        columns = [column for column in columns if not _METADATA_PATTERN.match(column)]
    if columns := [column for column in columns if column not in empty_columns] or columns:
        best_rank = min(ranks[normalize_name(column)] for column in columns)
        tied_columns = [column for column in columns if ranks[normalize_name(column)] == best_rank]
        matches.mapping[tied_columns[0]] = field
        if len(tied_columns) > 1:
            matches.conflicts[field] = tied_columns


def _match_declared_answer(mapping: dict[str, str | None], fields: Collection[str]) -> None:
    """Map a column that is named after an answer field, such as `any_answer`, if there is only one."""
    fields_by_name = {normalize_name(field): field for field in ANSWER_FIELDS[1:] if field in fields}
    columns = [column for column, field in mapping.items() if not field and normalize_name(column) in fields_by_name]
    if len(columns) == 1:
        mapping[columns[0]] = fields_by_name[normalize_name(columns[0])]


def _match_promptfoo_columns(mapping: dict[str, str | None], assertions: list[str]) -> None:
    mapping.update(dict.fromkeys(assertions, "assertion"))
    variables = [column for column, field in mapping.items() if not (field or column.startswith(("__", "metadata.")))]
    if len(variables) == 1:
        mapping[variables[0]] = "question"


def _match_numbered_columns(mapping: dict[str, str | None]) -> None:
    """Map "Option 1…4" to choices, and also "Answer 1…4" if another column has the expected answer."""
    unmapped_names = {column: normalize_name(column) for column, field in mapping.items() if not field}
    if "choices" not in mapping.values():
        mapping |= {column: "choices" for column, name in unmapped_names.items() if _NUMBERED_CHOICE.fullmatch(name)}
    matches = {column: match for column, name in unmapped_names.items() if (match := _NUMBERED_ANSWER.fullmatch(name))}
    suffixes = {match[1] for match in matches.values() if match[0].startswith(("answer", "答案", "dapan"))}
    are_choices = {"a", "b"} <= suffixes or ("answer" in mapping.values() and {"1", "2"} <= suffixes)
    mapping.update(dict.fromkeys(matches, "choices" if are_choices else "answer"))
    mapping.update({column: "answer" for column, name in unmapped_names.items() if name in _ALIAS_RANKS})
