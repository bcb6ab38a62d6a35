"""Column mappings for published datasets whose column names are not sufficient for `map_columns`."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Layout(NamedTuple):
    name: str
    required: Mapping[str, str | None]  # field name by path; the layout applies only if the file has every path
    optional: Mapping[str, str | None] = MappingProxyType({})
    instruction: str = ""  # appended to each question, for datasets whose text is not phrased as a question
    ignores_other_columns: bool = False  # if True, unmapped columns are not reported as possible inputs
    needs_no_answer_column: bool = False


LAYOUTS = (
    *(
        Layout("chat", {f"{column}[:-1]": "question", f"{column}[-1]": "answer"}, needs_no_answer_column=True)
        for column in ("messages", "conversations", "conversation")
    ),
    Layout("SVAMP", {"Body": "context", "Question": "question", "Answer": "answer", "Equation": None}),
    Layout(
        "GPQA",
        {"Question": "question", "Correct Answer": "answer", "Record ID": "id", "Subdomain": "category"}
        | {f"Incorrect Answer {number}": "distractor" for number in (1, 2, 3)},
        ignores_other_columns=True,
    ),
    Layout("SciQ", {"correct_answer": "answer", "distractor1": "distractor", "support": "context"}),
    Layout(
        "DROP",
        {"passage": "context", "answer.number": "answer", "answer.spans": "all_answers"},
        {"answer.date": "answer"},
        ignores_other_columns=True,
    ),
    Layout("DROP", {"passage": "context", "answers_spans.spans": "answer"}),
    Layout("HotpotQA", {"context": "context", "answer": "answer", "supporting_facts": None}, {"evidences": None}),
    Layout("MuSiQue", {"paragraphs": "context", "answer": "answer", "question_decomposition": None}),
    Layout("PubMedQA", {"context.contexts": "context", "final_decision": "answer", "long_answer": None}),
    Layout("LongBench", {"input": "question", "context": "context", "answers": "any_answer", "length": None}),
    Layout(
        "HellaSwag",
        {"ctx": "question", "endings": "choices", "label": "index_from_0"},
        {"activity_label": "context"},
        instruction="Which option is the most plausible continuation?",
        ignores_other_columns=True,
    ),
    Layout(
        "PIQA",
        {"goal": "question", "sol1": "choices", "sol2": "choices", "label": "index_from_0"},
        instruction="Which option is the more sensible solution?",
    ),
    Layout(
        "WinoGrande",
        {"sentence": "question", "option1": "choices", "option2": "choices", "answer": "index_from_1"},
        instruction="Which option fills the blank (_)?",
    ),
    Layout(
        "Belebele",
        {"flores_passage": "context", "correct_answer_num": "index_from_1"}
        | {f"mc_answer{number}": "choices" for number in (1, 2, 3, 4)},
    ),
    Layout("TruthfulQA", {"mc1_targets": "scored_choices"}, ignores_other_columns=True),
    Layout("TruthfulQA", {"Best Answer": "answer", "Best Incorrect Answer": "distractor"}, ignores_other_columns=True),
    Layout("TruthfulQA", {"Best Answer": "answer", "Incorrect Answers": "distractor"}, ignores_other_columns=True),
    Layout("TruthfulQA", {"best_answer": "answer", "incorrect_answers": "distractor"}, ignores_other_columns=True),
    Layout("BIG-bench", {"input": "question", "target_scores": "scored_choices"}),
    # Alpaca's `text` column contains the answer, so it is ignored.
    Layout("Alpaca", {"instruction": "question", "input": "context", "output": "answer", "text": None}),
)
