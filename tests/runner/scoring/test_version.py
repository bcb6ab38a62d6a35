"""Stored runs are rescored only when SCORER_VERSION differs, so a scorer change must increment it."""

import hashlib
import json
from itertools import product

from support.scoring_cases import get_outcome

from thinkworth.runner.scoring.version import SCORER_VERSION

# Add a digest for each new SCORER_VERSION. Never edit a released digest or the cases below.
OUTCOME_DIGESTS = {2: "2b34862a5e592d8f", 3: "2b34862a5e592d8f"}
STRUCTURED_OUTCOME_DIGESTS = {3: "939d3ba48490bc09"}

QUESTIONS = ["What is it?", "How many hours did it take?", "What percentage failed?", "Who signed?\nA. Lind\nB. Berg"]
EXPECTED_ANSWERS = [
    "6", "0.5", "1/3", "6 hours", "5 MW", "$6", "50%", "006", "Mara Lind", "drive belt", "B", "yes", "2027-03-05",
    "13:00", '{"a": 6}', "2x+6", "(0, 6]", "Call the service desk.",
]  # fmt: skip
ANSWERS = [
    *EXPECTED_ANSWERS, "six", "6.001", "0.33", "360 minutes", "6 minutes", "5 mW", "6 yen", "600%", "more than 6",
    "6 or 8", "Lind", "not Mara Lind", "belts", "March 5", "1 pm", "2(x+3)", "0 < x < 6", "I cannot tell",
]  # fmt: skip
REPLY_FORMATS = ["Answer: {}", "We checked the log [6]. So it is {}."]


def assert_pinned_outcomes(outcomes, digests):
    digest = hashlib.sha256(" ".join(outcomes).encode()).hexdigest()[:16]
    assert digests.get(SCORER_VERSION) == digest, (
        f"The outcomes have changed: increment SCORER_VERSION and add its digest, {digest}."
    )


def test_outcome_change_increments_scorer_version():
    cases = product(QUESTIONS, EXPECTED_ANSWERS, REPLY_FORMATS, ANSWERS)
    outcomes = [get_outcome(question, expected, reply.format(answer)) for question, expected, reply, answer in cases]
    assert_pinned_outcomes(outcomes, OUTCOME_DIGESTS)


def test_field_outcome_change_increments_scorer_version():
    objects = [json.dumps({"a": value}) for value in (*ANSWERS, 6, 0.5, True, None, ["B", "yes"], ["yes", "B"])]
    outcomes = [get_outcome(QUESTIONS[0], expected, reply) for expected, reply in product(objects, repeat=2)]
    assert_pinned_outcomes(outcomes, STRUCTURED_OUTCOME_DIGESTS)
