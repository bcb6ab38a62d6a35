"""Select each document's kind, language and difficulty levels, and render its facts as text."""

from collections.abc import Iterator, Sequence
from itertools import count, islice

from thinkworth.runner.errors import UserError
from thinkworth.runner.questions.language import Language
from thinkworth.runner.questions.question import Question
from thinkworth.runner.questions.suite import incident, maintenance, order, roster
from thinkworth.runner.questions.suite.facts import Facts, serialize_answer
from thinkworth.runner.questions.suite.localization import Localization, get_localization
from thinkworth.runner.questions.suite.seeded_random import SeededRandom

MAX_SIZE = 100_000
LANGUAGES: tuple[Language, ...] = ("en", "zh", "vi")
CATEGORIES = ("extraction", "cross-paragraph", "arithmetic")
LEVELS = ("easy", "medium", "hard")
KINDS = (("maintenance", maintenance), ("order", order), ("roster", roster), ("incident", incident))


def generate(size: int, *, seed: int = 0, languages: Sequence[Language] = LANGUAGES) -> list[Question]:
    """Generate `size` questions, three per document. A smaller suite is a prefix of a larger one."""
    if not 1 <= size <= MAX_SIZE:
        raise UserError(f"The built-in suite's size must be from 1 to {MAX_SIZE:,} (got {size:,}).")
    if not languages or not set(languages) <= set(LANGUAGES):
        raise UserError(f"The suite's languages must be among {', '.join(LANGUAGES)} (got {'+'.join(languages)!r}).")
    selected_languages = [language for language in LANGUAGES if language in languages]
    questions = (question for index in count() for question in _generate_questions(index, seed, selected_languages))
    return list(islice(questions, size))


def _generate_questions(index: int, seed: int, languages: Sequence[Language]) -> Iterator[Question]:
    # Language, kind and difficulty rotate round-robin. A cycle whose length shares a factor with the language count
    # advances one extra step per period, so that it is not confounded with the language.
    language = languages[index % len(languages)]
    kind, module = KINDS[(index + (index // 4 if len(languages) == 2 else 0)) % 4]
    first_level = index + (index // 3 if len(languages) == 3 else 0)

    rng = SeededRandom(f"{seed}/{index}/{language}")
    locale = get_localization(kind, language)
    facts: Facts = module.draw_facts(rng, locale)
    context = _render_document(facts, locale, rng)
    for offset, answers_by_level in enumerate((facts.extraction, facts.cross_paragraph, facts.arithmetic)):
        level_index = (first_level + offset) % 3
        topic, answer = rng.choice(list(answers_by_level[level_index].items()))
        answer_type, answers = serialize_answer(answer)
        yield Question(
            id=f"d{index + 1:05}-{language}-{kind}-{LEVELS[level_index]}-{topic}",
            category=CATEGORIES[offset],
            context=context,
            question=locale.questions[topic].format_map(facts.fields),
            answers=answers,
            type=answer_type,
        )


def _render_document(facts: Facts, locale: Localization, rng: SeededRandom) -> str:
    title = rng.choice(locale.sentences["title"]).format_map(facts.fields)
    paragraphs = [
        [sentence for name in names for sentence in _render_sentences(name, facts, locale, rng)]
        for names in locale.paragraphs
    ]
    return title + "\n" + "\n\n".join(map(locale.sentence_separator.join, paragraphs))


def _render_sentences(name: str, facts: Facts, locale: Localization, rng: SeededRandom) -> list[str]:
    patterns = locale.sentences[name]
    if not name.startswith("each_"):
        return [rng.choice(patterns).format_map(facts.fields)]
    # Shuffle the rows per paragraph, so that position does not link facts across paragraphs.
    return [rng.choice(patterns).format_map(facts.fields | {"r": facts.fields[row]}) for row in rng.sample("abc", 3)]
