"""Read an Inspect log, as a `.eval` archive or as JSON. Each epoch is a repeat."""

import io
import zipfile
import zlib
from collections.abc import Iterable
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.results import inspect_schema as schema
from thinkworth.runner.importing.results.cells import parse_grade
from thinkworth.runner.importing.results.documents import (
    describe_thinking,
    format_error,
    format_value,
    is_json_with_key,
    parse_json,
    validate_record,
)
from thinkworth.runner.importing.results.records import (
    MAX_MEASUREMENT,
    Grade,
    ImportedReply,
    ReplySource,
    Usage,
    normalize_finish_reason,
)
from thinkworth.runner.importing.table import quote_list, quote_text
from thinkworth.runner.questions.question import DEFAULT_CATEGORY, Question
from thinkworth.runner.scoring.answer_types import get_answer_error, infer_type
from thinkworth.runner.scoring.models import Reply

_HEADER_NAMES = ("header.json", "_journal/start.json")  # an unfinished log has only the second
_CORRUPT_MESSAGE = "The Inspect log is corrupt or truncated. Copy it again."


def read_inspect_log(data: bytes, filename: str, scorer: str | None) -> list[ReplySource] | None:
    """Return the log's one source, or None if `data` is not an Inspect log. `scorer` defaults to the first one."""
    if data.startswith(b"PK\x03\x04"):
        return _read_archive(data, filename, scorer) if any(name.encode() in data for name in _HEADER_NAMES) else None
    if not is_json_with_key(data, "eval"):
        return None
    try:
        document = parse_json(data)
    except ValueError:
        return None
    if not (isinstance(document, dict) and isinstance(document.get("eval"), dict) and "model" in document["eval"]):
        return None
    samples = document.get("samples")
    return [_read_samples(document, samples if isinstance(samples, list) else [], filename, scorer)]


def _read_archive(data: bytes, filename: str, scorer: str | None) -> list[ReplySource] | None:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except Exception as error:  # on corrupt input, zipfile raises many exception types
        raise UserError(_CORRUPT_MESSAGE) from error
    members = {member.filename: member for member in archive.infolist()}  # a retried sample's last copy is current
    if not (header := next((members[name] for name in _HEADER_NAMES if name in members), None)):
        return None
    samples = [member for name, member in members.items() if name.startswith("samples/") and name.endswith(".json")]
    limits.ROWS.check_value(len(samples))
    limits.UNPACKED_SIZE.check_value(sum(member.file_size for member in (header, *samples)))
    documents = (_read_member(archive, member) for member in samples)
    return [_read_samples(_read_member(archive, header), documents, filename, scorer)]


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    limits.DECOMPRESSED_SIZE.check_value(member.file_size)
    try:
        with archive.open(member) as stream:
            return parse_json(stream.read(member.file_size))  # the size bounds decompression, even if understated
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{quote_text(member.filename)} cannot be read. {_CORRUPT_MESSAGE}") from error


def _read_samples(header_data: Any, documents: Iterable[Any], filename: str, scorer: str | None) -> ReplySource:
    header = validate_record(schema.Header, header_data, "The Inspect log's header")
    thinking = describe_thinking(header.eval.model_args, header.eval.model_generate_config, header.plan.config)
    source = ReplySource(filename, {"model": header.eval.model, "thinking": thinking})
    entries = []
    for number, document in enumerate(documents, 1):
        limits.ROWS.check_value(number)
        sample = validate_record(schema.Sample, document, f"Sample {number}")
        calls = _group_model_calls(sample, number)
        sort_key = isinstance(sample.id, str), sample.id, sample.epoch  # an archive is in order of completion
        entries.append((sort_key, _read_reply(sample, header, calls), _read_scores(sample, header, calls)))
    if not entries:
        raise UserError("The Inspect log has no samples. Run the evaluation again, with samples logged.")
    entries.sort(key=lambda entry: entry[0])
    names = list(dict.fromkeys(name for _, _, scores in entries for name in scores))
    if names or scorer:
        source.scorer = scorer = _select_scorer(names, scorer, source)
        for _, reply, scores in entries:
            value, judge = scores.get(scorer, (None, None))
            reply.grade = Grade(_convert_score(value, scorer), judge)
    source.replies = [reply for _, reply, _ in entries]
    if header.status != "success":
        source.is_unfinished = True
        source.notes.append(f"{filename} has the status {quote_text(header.status)}, so samples may be missing.")
    return source


def _select_scorer(names: list[str], scorer: str | None, source: ReplySource) -> str:
    if scorer is None and len(names) > 1:
        source.notes.append(f"The grades are from the first of the scorers {quote_list(names)}.")
    if scorer is not None and scorer not in names:
        raise UserError(f"The log has no scorer {quote_text(scorer)}. Its scorers are: {quote_list(names) or 'none'}.")
    return names[0] if scorer is None else scorer


def _convert_score(value: Any, scorer: str) -> bool | None:
    """Return whether a score means right or wrong, or None for partial credit and any other value."""
    if isinstance(value, int | float) and (value < 0 or value > 1):  # on such a scale, 1 does not mean right
        raise UserError(f"The scorer {quote_text(scorer)} must give values from 0 to 1 (got {value}). Choose another.")
    return parse_grade(format_value(value))


def _group_model_calls(sample: schema.Sample, number: int) -> dict[str | None, list[schema.ModelEvent]]:
    """Group the sample's model calls by the scorer that made them. The solvers' calls have the key None."""
    calls: dict[str | None, list[schema.ModelEvent]] = {}
    scorer = span_id = None
    for event in sample.events:
        event_type = event.get("event")
        if (
            event_type in ("span_begin", "step") and event.get("type") == "scorer"
        ):  # older logs have steps instead of spans
            scorer, span_id = None if event.get("action") == "end" else format_value(event.get("name")), event.get("id")
        elif event_type == "span_end" and event.get("id") == span_id:
            scorer = None
        elif event_type == "model":
            calls.setdefault(scorer, []).append(validate_record(schema.ModelEvent, event, f"A call in sample {number}"))
    return calls


def _read_scores(
    sample: schema.Sample, header: schema.Header, calls: dict[str | None, list[schema.ModelEvent]]
) -> dict[str, tuple[Any, str | None]]:
    """Return each score's value and judge by name. A scorer whose value is an object has one name for each key."""
    scores: dict[str, tuple[Any, str | None]] = {}
    for name, score in (sample.scores or {}).items():
        judge = " and ".join(dict.fromkeys(call.model for call in calls.get(name, ()))) or None
        if not judge and ("model_graded" in name or "grading" in (score.metadata or {})):
            judge = _find_configured_judge(header.eval, name)
        if isinstance(score.value, dict):
            scores |= {f"{name}.{format_value(key)}": (value, judge) for key, value in score.value.items()}
        else:
            scores[name] = score.value, judge
    return scores


def _find_configured_judge(spec: schema.EvalSpec, scorer: str) -> str:
    """Return the model that Inspect selects for `scorer`: its own, or the grader role's, or the evaluated model."""
    options = next((entry.options for entry in spec.scorers or () if entry.name == scorer), None) or {}
    model = options.get("model") or (spec.model_roles or {}).get("grader") or spec.model
    return format_value(model.get("model") if isinstance(model, dict) else model)


def _read_reply(
    sample: schema.Sample, header: schema.Header, calls: dict[str | None, list[schema.ModelEvent]]
) -> ImportedReply:
    question = _read_question(sample)
    message = sample.error.message if sample.error else "the sample was invalidated" if sample.invalidation else None
    if message is not None or (not sample.output.choices and (message := sample.output.error)):
        return ImportedReply(question, Reply(""), error=format_error("Inspect", message))
    reply = Reply(sample.output.completion)
    for choice in sample.output.choices[:1]:
        parts = [] if isinstance(choice.message.content, str) else choice.message.content
        reply = Reply(
            content=sample.output.completion or _extract_text(choice.message),
            reasoning="\n".join(filter(None, (part.summary if part.redacted else part.reasoning for part in parts))),
            finish_reason=normalize_finish_reason(choice.stop_reason),
            tool_calls=tuple(
                {"name": call.function, "arguments": format_value(call.arguments)}
                for call in choice.message.tool_calls or ()
            ),
        )
    return ImportedReply(question, reply, usage=_sum_usage(sample, header.eval.model, calls))


def _sum_usage(sample: schema.Sample, model: str, calls: dict[str | None, list[schema.ModelEvent]]) -> Usage:
    """Sum the solvers' model calls. The sample's own totals include its scorers' calls, so they are the fallback."""
    outputs = [call.output for call in calls.get(None, ())] or [sample.output]
    usages = [output.usage for output in outputs if output.usage]
    times = [output.time for output in outputs if output.time is not None]
    if not any(calls):
        usages = usages or ([sample.model_usage[model]] if model in sample.model_usage else [])
        times = times or ([] if sample.working_time is None else [sample.working_time])

    def sum_tokens(*fields: str) -> int | None:
        counts = [count for usage in usages for field in fields if (count := getattr(usage, field)) is not None]
        return min(sum(counts), MAX_MEASUREMENT) if counts else None

    return Usage(
        prompt_tokens=sum_tokens("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write"),
        completion_tokens=sum_tokens("output_tokens"),
        thinking_tokens=sum_tokens("reasoning_tokens"),
        latency_ms=min(max(1000 * sum(times), 0), MAX_MEASUREMENT) if times else None,
    )


def _read_question(sample: schema.Sample) -> Question:
    messages = (
        [schema.ChatMessage(role="user", content=sample.input)] if isinstance(sample.input, str) else sample.input
    )
    turns = [{"role": message.role, "content": _extract_text(message)} for message in messages]
    system = "\n\n".join(turn["content"] for turn in turns if turn["role"] == "system")
    last_index = max((index for index, turn in enumerate(turns) if turn["role"] == "user"), default=0)
    text = (turns[last_index]["content"].strip() if turns else "") or f"Question {sample.id}"
    answers = tuple(filter(None, map(str.strip, [sample.target] if isinstance(sample.target, str) else sample.target)))
    metadata = {
        key: format_value(value) for key in ("category", "group") if (value := (sample.metadata or {}).get(key))
    }
    question = Question(
        id=str(sample.id),
        category=metadata.get("category", DEFAULT_CATEGORY),
        group=metadata.get("group"),
        question=text,
        answers=answers,
        type=infer_type(text, list(answers), sample.choices or []) if answers else "preference",
        choices=tuple(sample.choices or ()),
        system=system or None,
        history=tuple(turn for turn in turns[:last_index] if turn["role"] != "system"),
    )
    return question.model_copy(update={"type": "reference"}) if get_answer_error(question) else question


def _extract_text(message: schema.ChatMessage) -> str:
    """Join the text parts. A checksum stands for an attachment, so that questions on different images stay distinct."""
    if isinstance(message.content, str):
        return message.content
    return "\n".join(
        part.text if part.type == "text" else f"[{part.type} {zlib.crc32(format_value(part.model_extra).encode()):08x}]"
        for part in message.content
        if part.type != "reasoning"
    )
