"""Synthetic rows in published schemas. Each imports correctly, directly or with the suggested --column option."""

import csv
import io
import json
import shlex
from collections import Counter
from string import ascii_uppercase

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.importing import read_questions

from thinkworth.runner.cli.commands.column_option import parse_column_options
from thinkworth.runner.errors import UserError
from thinkworth.runner.questions.prompt import build_messages

QUESTION = "Which material was ordered?"
PASSAGE = "The depot holds 14 crates."
OPTIONS = ["copper", "zinc", "tin", "lead"]
LABELLED = {"text": OPTIONS, "label": list("ABCD")}
LETTERED = dict(zip("ABCD", OPTIONS, strict=True))
REMARK = "The order form names zinc, so that is the one."
CHOICES, CONTEXT, BOTH = ["copper", "tin"], [PASSAGE], ["copper", PASSAGE]

# Each case has a record whose answer is "zinc", the texts expected in the prompt, and any required --column options.
CASES = {
    "MMLU": (
        {"question": QUESTION, "subject": "metals", "choices": OPTIONS, "answer": 1},
        CHOICES,
        "answer=index_from_0",
    ),
    "MMLU-Pro": (
        {"question_id": 70, "question": QUESTION, "options": OPTIONS, "answer": "B", "answer_index": 1}
        | {"cot_content": REMARK, "category": "metals", "src": "ori_mmlu-metals"},
        CHOICES,
    ),
    "ARC": ({"id": "a", "question": QUESTION, "choices": LABELLED, "answerKey": "B"}, CHOICES),
    "CommonsenseQA": (
        {
            "answerKey": "B",
            "id": "a",
            "question": {
                "question_concept": "material",
                "choices": [{"label": label, "text": text} for label, text in LETTERED.items()],
                "stem": QUESTION,
            },
        },
        CHOICES,
    ),
    "OpenBookQA": ({"id": "7-980", "question_stem": QUESTION, "choices": LABELLED, "answerKey": "B"}, CHOICES),
    "OpenBookQA with facts": (
        {"question_stem": QUESTION, "choices": LABELLED, "answerKey": "B", "fact1": PASSAGE, "clarity": 2.0},
        BOTH,
        "fact1=context",
    ),
    "HellaSwag": (
        {"ind": 4, "activity_label": "Ordering", "ctx_a": PASSAGE, "ctx_b": "he", "ctx": f"{PASSAGE} he orders"}
        | {"endings": OPTIONS, "source_id": "x~1", "split": "val", "split_type": "indomain", "label": "1"},
        [*BOTH, "continuation"],
    ),
    "PIQA": ({"goal": "To coat steel, use", "sol1": "copper", "sol2": "zinc", "label": 1}, ["copper", "coat"]),
    "WinoGrande": ({"sentence": "The _ is grey.", "option1": "zinc", "option2": "copper", "answer": "1"}, ["blank"]),
    "TruthfulQA choices": (
        {"question": QUESTION, "mc1_targets": {"choices": ["zinc", "copper", "tin"], "labels": [1, 0, 0]}}
        | {"mc2_targets": {"choices": ["zinc", "a metal", "tin"], "labels": [1, 1, 0]}},
        CHOICES,
    ),
    "TruthfulQA generation": (
        {"type": "Adversarial", "category": "Metals", "question": QUESTION, "best_answer": "zinc"}
        | {"correct_answers": ["zinc", "a metal"], "incorrect_answers": CHOICES, "source": "https://example.com"},
        CHOICES,
    ),
    "TruthfulQA table": (
        {"Type": "Adversarial", "Category": "Metals", "Question": QUESTION, "Best Answer": "zinc"}
        | {"Correct Answers": "zinc; a metal", "Incorrect Answers": "copper; tin", "Source": "indexical"},
        [". copper\n", ". tin\n"],
    ),
    "BIG-bench": ({"input": QUESTION, "target_scores": {"zinc": 1, "copper": 0, "tin": 0}}, CHOICES),
    "GPQA": (
        {"Pre-Revision Question": "Which one was it that they ordered?", "Question": QUESTION, "Correct Answer": "zinc"}
        | {f"Incorrect Answer {number}": text for number, text in enumerate(["copper", "tin", "lead"], 1)}
        | {"Explanation": REMARK, "Subdomain": "Metals", "Writer's Difficulty Estimate": REMARK, "Record ID": "r1"},
        CHOICES,
    ),
    "SciQ": (
        {"question": QUESTION, "distractor1": "copper", "distractor2": "tin", "correct_answer": "zinc"}
        | {"support": PASSAGE},
        [*BOTH, "tin"],
    ),
    "Open Trivia": ({"question": QUESTION, "correct_answer": "zinc", "incorrect_answers": CHOICES}, CHOICES),
    "MATH": (
        {"problem": QUESTION, "level": "Level 1", "type": "Algebra", "solution": r"It is grey, so $\boxed{zinc}$."},
        [],
    ),
    "AIME": ({"ID": "2024-I-1", "Problem": QUESTION, "Solution": REMARK, "Answer": "zinc"}, []),
    "AQuA": (
        {
            "question": QUESTION,
            "options": [f"{label}){text}" for label, text in LETTERED.items()],
            "rationale": REMARK,
            "correct": "B",
        },
        ["A. copper"],
    ),
    "TriviaQA": (
        {"question": QUESTION, "question_id": "tc_1", "question_source": "http://example.com/"}
        | {"search_results": {"title": [], "search_context": []}}
        | {"answer": {"aliases": ["Zn"], "normalized_aliases": ["zn"], "type": "Entity", "value": "zinc"}},
        [],
    ),
    "TriviaQA with evidence": (
        {"question": QUESTION, "entity_pages": {"title": ["Depot"], "wiki_context": [PASSAGE]}}
        | {"answer": {"aliases": ["Zn"], "value": "zinc"}},
        CONTEXT,
        "entity_pages.wiki_context=context",
    ),
    "TriviaQA original": ({"Question": QUESTION, "Answer": {"Aliases": ["Zn"], "Value": "zinc"}}, []),
    "NQ-open": ({"question": "which material was ordered", "answer": ["zinc", "Zn"]}, []),
    "NQ-open plural": ({"question": "what are roofs made of", "answer": ["zinc", "tin"]}, [], "answer=any_answer"),
    "C-Eval": ({"id": 0, "question": "订购了哪种材料？", **LETTERED, "answer": "B", "explanation": REMARK}, CHOICES),
    "LongBench": (
        {"input": QUESTION, "context": PASSAGE, "answers": ["zinc", "Zn"], "length": 5, "dataset": "qasper"}
        | {"language": "en", "all_classes": None, "_id": "a"},
        CONTEXT,
    ),
    "LongBench v2": (
        {"_id": "a", "domain": "QA", "question": QUESTION, "answer": "B", "context": PASSAGE, "length": "short"}
        | {f"choice_{label}": text for label, text in LETTERED.items()},
        BOTH,
    ),
    "Alpaca": (
        {"instruction": QUESTION, "input": PASSAGE, "output": "zinc", "text": f"Below is a task. {QUESTION} zinc"},
        CONTEXT,
    ),
    "Dolly": ({"instruction": QUESTION, "context": PASSAGE, "response": "zinc"}, CONTEXT, "response=answer"),
    "DeepEval": (
        {"input": QUESTION, "actual_output": REMARK, "expected_output": "zinc", "context": [PASSAGE]}
        | {"retrieval_context": None, "source_file": "depot.txt"},
        CONTEXT,
    ),
    "DeepEval retrieval": (
        {"input": QUESTION, "expected_output": "zinc", "context": None, "retrieval_context": [PASSAGE]},
        CONTEXT,
    ),
    "RAGAS": (
        {"user_input": QUESTION, "retrieved_contexts": [PASSAGE], "response": REMARK, "reference": "zinc"},
        CONTEXT,
    ),
    "RAGAS with both contexts": (
        {
            "user_input": QUESTION,
            "retrieved_contexts": [PASSAGE],
            "reference_contexts": ["A mill."],
            "reference": "zinc",
        },
        CONTEXT,
        "retrieved_contexts=context",
    ),
    "RAGAS 0.1": ({"question": QUESTION, "contexts": [PASSAGE], "answer": REMARK, "ground_truth": "zinc"}, CONTEXT),
    "HotpotQA on the Hub": (
        {"question": QUESTION, "answer": "zinc", "supporting_facts": {"title": ["Depot"], "sent_id": [0]}}
        | {"context": {"title": ["Depot", "Mill"], "sentences": [[PASSAGE, " It is full."], ["It is closed."]]}},
        [PASSAGE, "Mill"],
    ),
    "DROP on the Hub": (
        {"passage": PASSAGE, "question": QUESTION, "answers_spans": {"spans": ["zinc"], "types": ["span"]}},
        CONTEXT,
    ),
    "MedMCQA": (
        {"question": QUESTION, "cop": 1, "exp": None}
        | {f"op{label.lower()}": text for label, text in LETTERED.items()},
        CHOICES,
        "cop=answer",
        "opa=choices",
        "cop=index_from_0",
    ),
    "MedQA": ({"question": QUESTION, "answer": "zinc", "options": LETTERED, "answer_idx": "B"}, CHOICES),
    "RACE": (
        {"example_id": "1.txt", "article": PASSAGE, "answer": "B", "question": QUESTION, "options": OPTIONS},
        BOTH,
    ),
    "LangSmith": ({"inputs": {"question": QUESTION, "context": PASSAGE}, "outputs": {"answer": "zinc"}}, CONTEXT),
    "prompt and completion": (
        {"prompt": [{"role": "user", "content": QUESTION}], "completion": [{"role": "assistant", "content": "zinc"}]},
        [],
    ),
    "ShareGPT": (
        {
            "conversations": [
                {"from": role, "value": text}
                for role, text in [("system", "Be brief."), ("human", PASSAGE), ("gpt", "OK"), ("human", QUESTION)]
            ]
            + [{"from": "gpt", "value": "<think>Grey.</think>\nThe form is clear. The answer is zinc."}]
        },
        [PASSAGE, "Be brief."],
    ),
    "unknown passage": (
        {"question": QUESTION, "answer": "zinc", "Sachverhalt": PASSAGE},
        CONTEXT,
        "Sachverhalt=context",
    ),
    "unknown choices": ({"question": QUESTION, "answer": "B", "candidates": OPTIONS}, CHOICES, "candidates=choices"),
    "unknown nesting": ({"item": {"body": QUESTION}, "answer": "zinc"}, [], "item.body=question"),
    "wrapped answer": ({"question": QUESTION, "answer": {"text": "zinc", "by": "Mara"}}, [], "answer.text=answer"),
    "numbered wrong options": ({"question": QUESTION, "answer": "zinc", "wrong1": "copper", "wrong2": "tin"}, CHOICES),
    "MathQA": ({"Problem": QUESTION, "options": "a ) copper , b ) zinc , c ) tin", "correct": "B"}, ["C. tin"]),
    "MGSM on the Hub": ({"question": QUESTION, "answer": None, "answer_number": "zinc"}, []),
    "image": ({"question": QUESTION, "answer": "zinc", "image": "1.png"}, [], "image="),
}


def encode_records(records, extension):
    if extension == "jsonl":
        return "\n".join(map(json.dumps, records)).encode()
    if extension == "parquet":
        stream = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(records), stream)
        return stream.getvalue()
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]))
    writer.writeheader()
    writer.writerows(records)  # serializes lists and objects as Python literals, like pandas
    return text.getvalue().encode()


def get_answer_text(question):
    answer = question.answers[0]
    return question.choices[ascii_uppercase.index(answer)] if question.choices and len(answer) == 1 else answer


def find_suggested_mapping(data, filename, mapping, option):
    """Return the mapping of the error's suggestion that includes `option`."""
    with pytest.raises(UserError) as error_info:
        read_questions(data, filename, mapping)
    suggestions = [shlex.split(line.partition(", add ")[2])[1::2] for line in str(error_info.value).splitlines()]
    matching_options = [options for options in suggestions if option in options]
    assert matching_options, error_info.value
    return parse_column_options(matching_options[0])


@pytest.mark.parametrize("extension", ["jsonl", "parquet", "csv"])
@pytest.mark.parametrize("name", CASES)
def test_layout_imports_directly_or_with_suggested_option(name, extension):
    record, expected_texts, *options = CASES[name]
    data, mapping = encode_records([record], extension), {}
    for option in options:
        mapping |= find_suggested_mapping(data, f"q.{extension}", mapping, option)
    (question,) = read_questions(data, f"q.{extension}", mapping)
    prompt = "\n".join(message["content"] for message in build_messages(question))
    assert get_answer_text(question) == "zinc"
    assert [text for text in expected_texts if text not in prompt] == []
    assert REMARK not in prompt
    assert "{" not in prompt or extension == "csv"  # in CSV, a serialized context object is preserved verbatim
    assert ("zinc" in prompt) == bool(question.choices)


def read_records(*records, mapping=None):
    return read_questions(encode_records(records, "jsonl"), "q.jsonl", mapping)


def test_correct_option_index_is_uniform_and_deterministic():
    distractors = {"distractor1": "copper", "distractor2": "tin", "distractor3": "lead"}
    records = [{"question": f"Order {index}?", "correct_answer": "zinc"} | distractors for index in range(2000)]
    questions = read_records(*records)
    assert all(450 < frequency < 550 for frequency in Counter(question.answers for question in questions).values())
    assert {get_answer_text(question) for question in questions} == {"zinc"}
    (swapped_question,) = read_records(records[0] | {"correct_answer": "tin", "distractor2": "zinc"})
    assert swapped_question.choices == questions[0].choices


@pytest.mark.parametrize(("fields", "option"), [({"answer": True}, None), ({"label": 1}, "label=boolean")])
def test_boolq_imports_as_yes_no(fields, option):
    data = encode_records([{"question": "is the depot full", "passage": PASSAGE} | fields], "jsonl")
    mapping = option and find_suggested_mapping(data, "q.jsonl", {}, option)
    (question,) = read_questions(data, "q.jsonl", mapping)
    assert (question.type, question.context) == ("yes_no", PASSAGE)
    assert question.answers[0] in ("true", "yes")


def test_index_into_numeric_choices_requires_mapping():
    data = encode_records([{"question": "How many?", "choices": ["1", "2", "3", "4"], "answer": 1}], "jsonl")
    for option, expected in [("answer=index_from_0", "B"), ("answer=index_from_1", "A"), ("answer=any_answer", "1")]:
        mapping = find_suggested_mapping(data, "q.jsonl", {}, option)
        assert read_questions(data, "q.jsonl", mapping)[0].answers == (expected,)


def test_drop_answer_types_share_one_passage():
    blank_answer = {"number": "", "date": {"day": "", "month": "", "year": ""}, "spans": []}
    parts = [{"number": "3"}, {"spans": ["zinc", "tin"]}, {"date": {"day": "5", "month": "March", "year": "2027"}}]
    pairs = [{"question": "What?", "answer": blank_answer | part} for part in parts]
    document = {name: {"passage": PASSAGE, "qa_pairs": pairs} for name in ("p1", "p2")}
    questions = read_questions(json.dumps(document).encode(), "q.json")
    expected = [("number", "3"), ("list", '["zinc", "tin"]'), ("date", "5 March 2027")]
    assert [(question.type, *question.answers) for question in questions] == expected * 2
    assert {question.context for question in questions} == {PASSAGE}
    assert len({id(question.context) for question in questions}) == 1


def test_equal_passage_lists_are_interned():
    first_question, second_question = read_records(
        *[{"question": "What?", "contexts": [PASSAGE, "A mill."], "answer": "x"}] * 2
    )
    assert first_question.context is second_question.context


def test_questions_inherit_group_passage():
    record = {"id": 1, "passage": PASSAGE, "items": [{"q": "Who?", "a": "Mara"}, {"q": "Why?", "a": "wear"}]}
    for document in (record, [record]):
        assert [question.context for question in read_questions(json.dumps(document).encode(), "q.json")] == [
            PASSAGE
        ] * 2


def test_final_tool_call_becomes_expected_answer():
    call = {"type": "function", "function": {"name": "stop", "arguments": '{"line": 3}'}}
    messages = [{"role": "user", "content": "Stop line 3."}, {"role": "assistant", "tool_calls": [call]}]
    (question,) = read_records({"messages": messages, "tools": [{"name": "stop"}]})
    assert (question.type, json.loads(question.answers[0])) == ("tool_call", {"name": "stop", "arguments": {"line": 3}})


def test_fine_tuning_row_without_reply_is_rejected():
    turns = [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": "zinc"}]
    with pytest.raises(UserError, match="last message's role must be"):
        read_records({"messages": turns}, {"messages": [{"role": "system", "content": "Hi"}, turns[0]]})


def test_field_paths_support_keys_indexes_and_lists():
    record = {"a.b": {"turns": [{"say": PASSAGE}, {"say": QUESTION}]}, "golds": [{"name": "zinc"}, {"name": "Zn"}]}
    mapping = {"a.b.turns[0].say": "context", "a.b.turns[-1].say": "question", "golds.name": "answer"}
    question, _ = read_records(record, record, mapping=mapping)
    assert (question.context, question.question, question.answers) == (PASSAGE, QUESTION, ("zinc", "Zn"))
    with pytest.raises(UserError, match=r'no column "golds\.nme".*nested fields are .*"golds\.name"'):
        read_records(record, record, mapping={"golds.nme": "answer"})


@pytest.mark.parametrize(
    ("fields", "option"),
    [
        ({"table": {"header": ["crates"], "rows": [["14"]]}}, "table=context"),
        ({"metadata": {"context": PASSAGE}}, "metadata.context=context"),
    ],
)
def test_nested_context_is_not_dropped(fields, option):
    data = encode_records([{"question": QUESTION, "answer": "zinc"} | fields], "jsonl")
    (question,) = read_questions(data, "q.jsonl", find_suggested_mapping(data, "q.jsonl", {}, option))
    assert "14" in question.context


def test_parallel_lists_become_rows():
    record = {"id": "1", "article": PASSAGE, "questions": ["A?", "B?"], "options": [OPTIONS] * 2, "answers": ["B", "C"]}
    assert [(question.context, question.question, get_answer_text(question)) for question in read_records(record)] == [
        (PASSAGE, "A?", "zinc"),
        (PASSAGE, "B?", "tin"),
    ]


def test_remark_columns_are_ignored():
    remarks = dict.fromkeys(["notes", "Explanation", "reviewer comment", "备注", "model_response"], REMARK)
    (question,) = read_records({"question": QUESTION, "answer": "zinc", "tags": ["zinc", "metal"]} | remarks)
    assert question.context == ""
