"""Merge the replies of several files into one run: match the questions, and name the configurations."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.results.prompts import get_prompt_key, remove_configuration_text
from thinkworth.runner.importing.results.records import ImportedReply, ReplySource
from thinkworth.runner.importing.table import quote_list, quote_text
from thinkworth.runner.questions.question import JUDGED_TYPES, Question
from thinkworth.runner.scoring.models import Reply

DEFAULT_RUBRIC = "The reply answers the question correctly."
_COMPARED_FIELDS = ("question", "context", "category", "group", "choices", "type", "tolerance")
_THINKING_MODE_NAMES = {"thinking off": "off", "thinking on": "on"}  # the verdict recognizes these names


def find_differing_field(question: Question, other_question: Question) -> str | None:
    if question is other_question:
        return None
    field = next((name for name in _COMPARED_FIELDS if getattr(question, name) != getattr(other_question, name)), None)
    has_other_answers = set(question.answers) != set(other_question.answers)
    return "answer" if has_other_answers and field != "question" else field


def merge_sources(sources: Sequence[ReplySource]) -> list[ImportedReply]:
    """Return all replies, in the order of the files, each with its final question, configuration name and repeat."""
    if len(scorers := list(dict.fromkeys(source.scorer for source in sources if source.scorer))) > 1:
        raise UserError(f"The logs have different scorers ({quote_list(scorers)}). Choose one that all of them have.")
    remove_configuration_text(sources)
    questions = _match_questions(sources)
    names = _name_configurations(sources)
    if len({source.filename for source in sources}) > 1:
        _require_shared_question(sources, names)
    _fill_unfinished_sources(sources, names, questions)
    for source, name in zip(sources, names, strict=True):
        for reply in source.replies:
            reply.configuration, question = name, questions[reply.question.id]
            if grade := reply.grade:
                questions[question.id] = _prepare_for_review(question, bool(grade.judge) or grade.is_correct is None)
    replies = [reply for _, reply in _list_in_file_order(sources)]
    reply_counts: Counter[tuple[str, str]] = Counter()
    for reply in replies:
        key = reply.configuration, reply.question.id
        reply.question, reply.repeat = questions[reply.question.id], reply_counts[key]
        reply_counts[key] += 1
    return replies


def _list_in_file_order(sources: Sequence[ReplySource]) -> list[tuple[str, ImportedReply]]:
    """List each reply with the name of its file."""
    indexes = {source.filename: index for index, source in enumerate(sources)}
    entries = ((source.filename, reply) for source in sources for reply in source.replies)
    return sorted(entries, key=lambda entry: (indexes[entry[0]], entry[1].row_number))


def _match_questions(sources: Sequence[ReplySource]) -> dict[str, Question]:
    """Give the replies to one question the same instance and id, and return the questions by id."""
    sources_by_id_use = {bool(source.replies[0].question.id): source for source in sources}
    if len(sources_by_id_use) > 1:
        with_ids, without_ids = sources_by_id_use[True].filename, sources_by_id_use[False].filename
        raise UserError(f"{with_ids} has ids and {without_ids} has none, so their questions cannot be matched.")
    first_uses: dict[object, tuple[str, Question]] = {}
    for filename, reply in _list_in_file_order(sources):
        question = reply.question
        key = question.id or (get_prompt_key(question), frozenset(question.answers))
        if key not in first_uses:
            question = question if question.id else question.model_copy(update={"id": f"q{len(first_uses) + 1}"})
            first_uses[key] = filename, question
        first_filename, reply.question = first_uses[key]
        if field := find_differing_field(reply.question, question):
            raise UserError(
                f"Id {quote_text(reply.question.id)} has a different {field} in {filename} than in {first_filename}. "
                "Score only results for the same questions together."
            )
    return {question.id: question for _, question in first_uses.values()}


def _name_configurations(sources: Sequence[ReplySource]) -> list[str]:
    """Name each source by the settings that distinguish it, or else by its file.

    Sources with equal settings and no question in common are parts of one configuration, and get the same name.
    """
    names = [""] * len(sources)
    for key in dict.fromkeys(key for source in sources for key in source.settings):
        parts = [(name, source.settings.get(key) or "") for name, source in zip(names, sources, strict=True)]
        value_counts = Counter(name for name, _ in set(parts))
        names = [", ".join(filter(None, [name, value])) if value_counts[name] > 1 else name for name, value in parts]
    is_uniform = len(set(names)) == 1
    if is_uniform:
        names = [next(iter(source.settings.values()), "") for source in sources]
    stems = {source.filename: PurePath(source.filename.removesuffix(".gz")).stem for source in sources}
    labels = stems if len(set(stems.values())) == len(stems) else {filename: filename for filename in stems}
    reply_ids = Counter(
        (name, question_id)
        for name, source in zip(names, sources, strict=True)
        for question_id in {reply.question.id for reply in source.replies}
    )
    ambiguous_names = {name for (name, _), count in reply_ids.items() if count > 1}
    for index, (name, source) in enumerate(zip(names, sources, strict=True)):
        if name in ambiguous_names or (not source.settings and len(labels) > 1):
            names[index] = f"{name}, {labels[source.filename]}" if name and not is_uniform else labels[source.filename]
        elif "configuration" not in source.settings:
            names[index] = _THINKING_MODE_NAMES.get(name, name) or "default"
    return names


def _require_shared_question(sources: Sequence[ReplySource], names: Sequence[str]) -> None:
    pairs = {(name, reply.question.id) for name, source in zip(names, sources, strict=True) for reply in source.replies}
    if len(set(names)) > 1 and len(pairs) == len({question_id for _, question_id in pairs}):
        raise UserError("The files have no question in common. Score results for the same questions and answers.")


def _fill_unfinished_sources(
    sources: Sequence[ReplySource], names: Sequence[str], questions: dict[str, Question]
) -> None:
    """Add an error for each question that an unfinished source lacks, since the slowest replies go missing."""
    for source, name in zip(sources, names, strict=True):
        if source.is_unfinished:
            parts = (part for part, part_name in zip(sources, names, strict=True) if part_name == name)
            answered_ids = {reply.question.id for part in parts for reply in part.replies}
            source.replies += [
                ImportedReply(question, Reply(""), error="The log ends before this question.")
                for question in questions.values()
                if question.id not in answered_ids
            ]


def _prepare_for_review(question: Question, needs_review: bool) -> Question:
    """Return a graded `question` with a type whose replies a reviewer labels one by one, if it needs such a type."""
    if question.type == "preference":
        return question.model_copy(update={"type": "rubric", "answers": (DEFAULT_RUBRIC,)})
    if needs_review and question.type not in JUDGED_TYPES:
        return question.model_copy(update={"type": "reference"})  # so that rescoring leaves the outcome at `review`
    return question
