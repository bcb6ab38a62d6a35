from itertools import groupby

from hypothesis import given, settings
from hypothesis import strategies as st

from thinkworth.runner.questions import suite
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.plan import plan_questions
from thinkworth.runner.service.queue.submission import DEFAULT_COMPARISON


def make_question(number, context="", **fields):
    return Question(**{"id": str(number), "context": context, "question": f"{number}?", "answers": ("1",)} | fields)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(["", "", "a", "b", "c", "d", "e"]), min_size=1, max_size=80), st.integers(0, 99))
def test_plan_contains_each_question_once_and_never_splits_passages(contexts, seed):
    plan = plan_questions([make_question(number, context) for number, context in enumerate(contexts)], seed)
    assert sorted(entry.question for entry in plan) == list(range(len(contexts)))
    assert [entry.block for entry in plan] == sorted(entry.block for entry in plan)
    passages = [list(entries) for _, entries in groupby(plan, key=lambda entry: entry.passage)]
    assert len(passages) == contexts.count("") + len(set(contexts) - {""})
    assert all(len({(entry.block, contexts[entry.question]) for entry in entries}) == 1 for entries in passages)


def test_plan_order_is_determined_by_seed():
    questions = [make_question(number) for number in range(40)]
    first_order, same_seed_order, other_seed_order = (
        [entry.question for entry in plan_questions(questions, seed)] for seed in (1, 1, 2)
    )
    assert first_order == same_seed_order != other_seed_order != sorted(other_seed_order)


def test_duplicate_questions_share_a_passage():
    plan = plan_questions([make_question(1), make_question(2, question="1?"), make_question(3)], 0)
    assert len({entry.passage for entry in plan}) == 2


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from("xyz")), min_size=1, max_size=15), st.integers(0, 9)
)
def test_small_first_block_is_shortest_prefix_with_every_category(rows, seed):
    questions = [make_question(number, context, category=category) for number, (context, category) in enumerate(rows)]
    plan = plan_questions(questions, seed, min_block_size=16, has_small_first_block=True)
    assert [entry[:2] for entry in plan] == [entry[:2] for entry in plan_questions(questions, seed, min_block_size=16)]
    first_block = [entry for entry in plan if entry.block == 0]
    earlier_entries = [entry for entry in first_block if entry.passage != first_block[-1].passage]
    categories = {question.category for question in questions}
    assert {questions[entry.question].category for entry in first_block} == categories
    assert {questions[entry.question].category for entry in earlier_entries} < categories


def test_default_comparison_starts_with_english_passage():
    questions = suite.load_by_name(DEFAULT_COMPARISON.questions)
    plan = plan_questions(questions, DEFAULT_COMPARISON.seed, has_small_first_block=True)
    assert [questions[entry.question].id.split("-")[1] for entry in plan if entry.block == 0] == ["en"] * 3
