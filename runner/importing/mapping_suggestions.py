"""Inspect unmapped columns: suggest one for a missing field, and report those that appear to be model input."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from thinkworth.runner.importing.cells.passages import is_data_table
from thinkworth.runner.importing.column_names import match_name, normalize_name
from thinkworth.runner.importing.field_paths import is_subpath, sample_values, walk_value
from thinkworth.runner.importing.fields import ANSWER_FIELDS, ColumnMapping
from thinkworth.runner.importing.table import SAMPLE_ROW_COUNT, Fix, Table, quote_list, quote_text
from thinkworth.runner.importing.values import InvalidCell, parse_structure
from thinkworth.runner.questions.question import Question

# The name patterns match `normalize_name` output. Remark, provenance and model output columns are not model input.
_REMARK_NAME = re.compile(
    r"note|comment|remark|expla|rational|reason|solution|feedback|justif|review|author|annotat|source(?!text)"
    r"|url|link|title|tag|keyword|meta|categor|subject|topic|domain|equation|formula|program|response|output|predict"
    r"|answer|completion|generat|^cot|thinking|thought|trajector|attempt|steps|messages|decomposition|description"
    r"|^why|purpose|status|verdict|^exp$|reply|model|gpt|claude|gemini|gemma|llama|qwen|mistral|deepseek"
    r"|canary|licen|reference$|citation|notiz|bemerk|备注|備註|解析|解释|说明|来源|ghichu|giaithich|nguon|loigiai"
)
_CONTEXT_NAME = re.compile(
    r"context|passage|paragraph|document|article|story|evidence|premise|hypothesis|scenario|snippet|chunk|transcript"
    r"|^(?:body|text|content|table|code|facts?\d?|hints?|support|ctxs?|docs|schema|instructions?|input|prompt)$"
)
_METADATA_SUFFIX = re.compile(r"(?:ids?|idx|index|number|no|title|name|type|length|len|count|url|source|score|tokens)$")
_ATTACHMENT_NAME = re.compile(r"(?:decoded)?(?:image|img|picture|figure|audio|video)s?(?:\d|path|url|file)?")
_ATTACHMENT_MENTION = re.compile(r"attach|\b(?:file|image|picture|photo|spreadsheet|recording)\b", re.IGNORECASE)
_ANSWER_HINT = re.compile(r"answer|antwort|respon|repons|respuesta|result|correct|gold|truth|key|cop$|label|target")
_PROSE_PATTERN = re.compile(r"(?:\S++\s++){5}\S|(?:\S++\s++){2}\S*[.!?](?:\s|$)|[\u4e00-\u9fff]{10}")
_OPTION_LABEL = re.compile(r"\(?[A-Ja-j]\)?|\d")
_OPTION_SUFFIX = re.compile(r"(?:\d{1,2}|[a-j])$")
_MAX_FIXES = 3
_MAX_SCORE_GAP = 0.75  # maximum difference between a suggested column's score and the best score


def suggest_missing_fields(table: Table, mapping: ColumnMapping, missing_fields: Sequence[str]) -> list[Fix]:
    """Suggest a column for each of `missing_fields`, in descending order of score."""
    candidates = _collect_candidates(table, [column for column, field in mapping.items() if not field], mapping)
    choice_columns = [] if "choices" in mapping.values() else _find_sibling_columns(list(candidates))
    rankings: dict[str, list[str]] = {}
    for field in missing_fields:
        assigned_paths = [*choice_columns, *(ranking[0] for ranking in rankings.values())]
        scores = {path: _score_candidate(path, values, field) for path, values in candidates.items()}
        if ranking := [path for path in sorted(scores, key=lambda path: -scores[path]) if path not in assigned_paths]:
            rankings[field] = [path for path in ranking if scores[path] > scores[ranking[0]] - _MAX_SCORE_GAP]
    if not rankings:
        return []
    *other_fields, last_field = rankings
    base_mapping: ColumnMapping = {rankings[field][0]: field for field in other_fields}
    fixes = []
    for path in rankings[last_field][:_MAX_FIXES]:
        fix_mapping = base_mapping | {path: last_field}
        label = " and ".join(f"{quote_text(column)} as the {field}" for column, field in fix_mapping.items())
        fixes.append(Fix(f"read {label}", fix_mapping))
    return fixes


def reject_ignored_inputs(table: Table, mapping: ColumnMapping, columns: list[str], questions: list[Question]) -> None:
    """Add a problem for each of the ignored `columns` that appears to contain choices, a passage or an attachment."""
    columns = [column for column in columns if not column.startswith("__")]
    candidates = _collect_candidates(table, columns, mapping)
    sample = questions[:: len(table.rows) // SAMPLE_ROW_COUNT + 1]
    if choice_columns := _find_choice_columns(candidates, sample):
        cause = f"{quote_list(choice_columns)} would be ignored, but the answers appear to refer to choices there."
        roots = [column for column in columns if any(is_subpath(path, column) for path in choice_columns)]
        choices_fix = Fix("show them as the choices", dict.fromkeys(choice_columns, "choices"))
        table.reject_file(f"{cause} Map or ignore them.", [choices_fix, Fix("leave them out", dict.fromkeys(roots))])
        columns = [column for column in columns if column not in roots]
    context_columns: ColumnMapping = {column: field for column, field in mapping.items() if field == "context"}
    has_context = any(question.context for question in sample)
    for column in columns:
        ignore_fix = Fix(f"leave out {quote_text(column)}", {column: None})
        if _is_attachment_column(column, sample) and sample_values(table, column):
            table.reject_file(f"{quote_text(column)} appears to contain unsupported attachments.", [ignore_fix])
            continue
        paths = [path for path in candidates if is_subpath(path, column)]
        passages = (path for path in paths if _is_passage(path, candidates[path], sample, has_context))
        if path := column if paths and is_data_table(column, sample_values(table, column)[0]) else next(passages, None):
            context_fix = Fix(f"show {quote_text(path)} to the model", context_columns | {path: "context"})
            cause = f"{quote_text(path)} would be ignored, but appears to contain context. Map or ignore it."
            table.reject_file(cause, [context_fix, ignore_fix])


def _is_attachment_column(column: str, questions: list[Question]) -> bool:
    if normalize_name(column) == "filename":  # a "filename" column usually names the question's source
        return any(_ATTACHMENT_MENTION.search(question.question) for question in questions)
    return bool(_ATTACHMENT_NAME.fullmatch(normalize_name(column)))


def _collect_candidates(table: Table, columns: Sequence[str], mapping: ColumnMapping) -> dict[str, list[Any]]:
    """Sample the text and lists of text in `columns`, by path."""
    candidates: dict[str, list[Any]] = defaultdict(list)
    for column in columns:
        for cell in map(parse_structure, sample_values(table, column)):
            for path, value in [(column, cell), *walk_value(cell, column)]:
                item = value[0] if isinstance(value, list) and value else value
                if item not in (None, "", []) and not isinstance(item, dict | InvalidCell) and not mapping.get(path):
                    candidates[path].append(value)
    return candidates


def _get_leaf_name(path: str) -> str:
    return normalize_name(path.rpartition(".")[2])


def _compute_ratio(values: Sequence[Any], predicate: Callable[[Any], object]) -> float:
    return sum(bool(predicate(value)) for value in values) / len(values) if values else 0


def _is_prose(value: Any) -> bool:
    return any(map(_is_prose, value[:5])) if isinstance(value, list) else bool(_PROSE_PATTERN.search(str(value)[:300]))


def _are_row_numbers(values: list[Any]) -> bool:
    numbers = [int(value) for value in values if isinstance(value, str) and value.isdecimal() and len(value) < 10]
    steps = {number - previous_number for previous_number, number in pairwise(numbers)}
    is_sampled = len(values) >= SAMPLE_ROW_COUNT // 2  # sampled row numbers differ by the sampling stride
    is_sequence = steps == {1} or (is_sampled and len(steps) == 1 and min(steps) > 0)
    return len(numbers) == len(values) and is_sequence and numbers[0] <= 1


def _score_candidate(path: str, values: list[Any], field: str) -> float:
    name = _get_leaf_name(path)
    if match_name(name) == "id" or name.endswith("id") or (_are_row_numbers(values) and not _ANSWER_HINT.search(name)):
        return -1
    prose_ratio = _compute_ratio(values, _is_prose)
    if field == "question":
        question_ratio = _compute_ratio(values, lambda text: isinstance(text, str) and re.search("[?？]", text[-300:]))
        return 2 * question_ratio + prose_ratio + bool(re.search("question|query|prompt", name))
    label_ratio = _compute_ratio(values, lambda text: isinstance(text, str) and _OPTION_LABEL.fullmatch(text))
    return 2 * bool(_ANSWER_HINT.search(normalize_name(path))) + label_ratio - prose_ratio / 2


def _find_sibling_columns(paths: Sequence[str]) -> list[str]:
    """Find the largest group of names that differ only in a final number or letter, such as opa, opb and opc."""
    paths_by_stem: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        if suffix := _OPTION_SUFFIX.search(name := normalize_name(path)):
            paths_by_stem[name[: suffix.start()]].append(path)
    return max((names for stem, names in paths_by_stem.items() if names[1:] and stem != "column"), key=len, default=[])


def _is_remark_column(path: str) -> bool:
    return bool(_REMARK_NAME.search(re.sub("answer|solution|completion", "", normalize_name(path))))


def _find_choice_columns(candidates: dict[str, list[Any]], questions: list[Question]) -> list[str]:
    if not questions or any(question.type == "choice" for question in questions):
        return []
    answers = [question.answers[0] for question in questions if question.answers]
    are_labels = bool(answers) and all(map(_OPTION_LABEL.fullmatch, answers))
    paths = [path for path in candidates if not re.search("answer.*(?:alias|norm)|tag|keyword", normalize_name(path))]
    for path in paths:
        lists = [value for value in candidates[path] if isinstance(value, list) and value[1:]]
        items = {item for value in lists for item in value if isinstance(item, str)}
        is_candidate = items and not _CONTEXT_NAME.search(normalize_name(path)) and not _is_remark_column(path)
        if is_candidate and (are_labels or _compute_ratio(answers, items.__contains__) > 0.5):
            return [path]
    siblings = _find_sibling_columns([path for path in paths if not _is_remark_column(path)])
    are_indexes = all(not answer.isdecimal() or int(answer[:3]) <= len(siblings) for answer in answers)
    texts = {value for path in siblings for value in candidates[path] if isinstance(value, str)}
    if siblings and ((are_labels and are_indexes) or _compute_ratio(answers, texts.__contains__) > 0.5):
        return siblings
    positional_paths = [path for path in paths if re.fullmatch(r"Column \d+", path)]
    return positional_paths if positional_paths[1:] and are_labels else []


def _contains_operands(values: list[Any], questions: list[Question]) -> bool:
    """Return whether the answers are numbers, and `values` have digits while the questions have none."""
    match_ratio = _compute_ratio(questions, lambda item: item.type == "number" and not re.search(r"\d", item.question))
    return match_ratio > 0.5 and _compute_ratio(values, lambda value: re.search(r"\d", str(value))) > 0.5


def _is_passage(path: str, values: list[Any], questions: list[Question], has_context: bool) -> bool:
    name, full_name = _get_leaf_name(path), normalize_name(path)
    if _METADATA_SUFFIX.search(name) or match_name(name) in ANSWER_FIELDS:
        return False
    prompt_text = "\n".join(f"{question.context[:2000]}\n{question.question}" for question in questions)
    if all(isinstance(value, str) and value.strip()[:1000] in prompt_text for value in values):
        return False  # `values` are already in the prompt
    is_remark = _REMARK_NAME.search(full_name) and not ("description" in name and _contains_operands(values, questions))
    if _CONTEXT_NAME.search(name) and not (is_remark and not re.search("context|passage|document", name)):
        return any(re.search(r"\S\s+\S|[\u4e00-\u9fff]{4}", str(value)[:300]) for value in values)
    return not (is_remark or has_context) and _compute_ratio(values, _is_prose) >= 0.5
