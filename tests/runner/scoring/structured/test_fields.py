import json
import random

import pytest
from support.scoring_cases import build_question, parse_table

from thinkworth.runner.scoring.models import Reply
from thinkworth.runner.scoring.scorer import score_reply
from thinkworth.runner.scoring.structured.fields import MAX_STORED_FIELDS

TICKET = {"team": "billing", "amount": 1200, "summary": "The customer was charged twice in May."}
LEAVES = [None, True, False, 0, 7, 2.5, "red", "not red", "WO-1", "2027-03-05", "13:00", "$9", "", "It is late today."]


def score_value(expected, actual, schema=None, **fields):
    response_format = schema and {"type": "json_schema", "json_schema": {"name": "ticket", "schema": schema}}
    question = build_question("Extract.", json.dumps(expected), type="json", response_format=response_format, **fields)
    score = score_reply(question, actual if isinstance(actual, Reply) else Reply(json.dumps(actual)))
    assert "could not read" not in score.reason
    return score


@pytest.mark.parametrize(
    ("name", "expected", "actual", "outcome"),
    parse_table(r"""
value | 1200 | "$1,200.00" | correct
value | "$1,200" | 1200.0 | correct
value | 1200 | 1200.4 | wrong
value | 1200 | "-1200" | wrong
value | 1200 | "1200 or 1300" | wrong
value | 1200 | "at least 1200" | review
value | 1200 | "1200 kg" | review
value | 1200 | "1.200" | review
value | "$1,200" | "€1,200" | wrong
amount | 1200 | "1200 cents" | review
amount | 12 | "1200 cents" | review
amount | -1200 | "($1,200)" | review
amount | "1.200" | 1200 | review
phone | "555-123-4567" | "(555) 123 4567" | correct
phone | "555-123-4567" | "555-123-4568" | wrong
电话 | "138 0013 8000" | "13800138000" | correct
order_number | "1234" | "#1234" | review
email | "mai2@x.com" | "Mai2@X.com" | correct
email | "Mai@x.com" | "Mai@x.co" | wrong
value | "是" | true | correct
value | "1" | true | wrong
value | null | "không có" | review
value | "北京市" | "北京" | review
value | "付款" | "未付款" | wrong
value | "ABC公司" | "ＡＢＣ公司" | review
摘要 | "打印机卡纸" | "纸卡住了" | review
value | "1.5 hours" | "90 minutes" | correct
value | "5 MW" | "5 mW" | wrong
value | 0.2 | "20%" | review
value | 7 | "007" | wrong
value | "02134" | 2134 | wrong
value | "3.10" | "3.1" | review
value | 9007199254740993 | "9007199254740992" | wrong
totalAmount | "12.50" | 12.5 | correct
order_id | 1200 | "1200" | correct
orderID | "1200" | "1,200" | wrong
version | "3.10" | 3.1 | wrong
unit | "Mb" | "MB" | wrong
value | "WO-0042" | "wo-0042" | wrong
value | "WO-0042" | "WO-42" | wrong
value | "2027-03-05" | "March 5, 2027" | correct
value | "2027-03-05" | "2027-05-03" | wrong
value | "2027-03-05" | "03/05/2027" | review
value | "2027-03-05" | "March 5" | review
value | "2027-03-05" | "before 5 March 2027" | review
value | "2027-03-05" | "soon" | wrong
value | "2027-03" | "2027-03-05" | review
value | "1 pm" | "13:00" | correct
value | "13:30" | "1:30 pm" | correct
value | "2027-03-05T13:30:00" | "5 March 2027 at 1:30 pm" | correct
value | "2027-03-05T13:30:00.100Z" | "2027-03-05T13:30:00.900Z" | review
value | "2027-03-05T13:30:00Z" | "2027-03-05T13:30:00+07:00" | wrong
value | true | "Yes" | correct
value | "no" | false | correct
value | true | "not true" | wrong
value | true | 1 | wrong
value | 0 | false | wrong
value | "urgent" | " Urgent " | correct
value | "urgent" | "not urgent" | wrong
value | "not urgent" | "urgent" | wrong
value | "high" | "very high" | wrong
value | "Mara Lind" | "Mara Berg" | wrong
value | "Acme, Inc." | "Acme Inc" | review
value | "Acme Corporation" | "Acme Corp" | review
value | "Mara Lind" | "Lind" | review
value | "12 Main Street" | "120 Main St" | wrong
value | "Urgent" | "Not Urgent" | wrong
value | "紧急" | "不紧急" | wrong
value | null | "N/A" | review
value | null | 0 | wrong
value | false | null | wrong
value | [] | null | review
value | [] | ["a"] | wrong
value | ["a", "b"] | ["A", "b"] | correct
value | ["a", "b"] | ["b", "a"] | review
value | ["a", "b"] | ["a", "a"] | wrong
value | ["a", "b"] | ["a", "b", "c"] | wrong
value | ["a"] | "a" | wrong
value | "The printer jams every day." | "The printer never jams." | review
value | "The printer jams every day." | "" | wrong
value | "The printer jams every day." | 5 | wrong
value | "打印机每天都会卡纸。" | "打印机天天卡纸。" | review
summary | "Printer jams" | "Paper jam" | review
value | ["Call the customer back.", "Refund the order."] | ["Call back and refund the order."] | review
"""),
)
def test_field_is_compared_as_its_inferred_type(name, expected, actual, outcome):
    score = score_value({name: json.loads(expected)}, {name: json.loads(actual)})
    assert (score.outcome, score.field_outcomes) == (outcome, {name: outcome})


@pytest.mark.parametrize(
    ("answer_type", "expected", "actual", "outcome"),
    parse_table(r"""
list | ["a", "b"] | ["b", "a"] | correct
list | [1, 2] | [2, 1] | correct
list | "red, green" | ["Green", "red"] | correct
list | ["a", "b"] | ["b", "not a"] | wrong
number | "3.10" | 3.1 | correct
number | "many" | 3 | review
text | "1200" | "1,200.0" | wrong
json | "a" | "A" | wrong
date | "2027-03-05" | "2027-03-05 14:00" | review
yes_no | true | 1 | correct
regex | "^WO-\\d+$" | "WO-12" | correct
regex | "^WO-\\d+$" | "^WO-\\d+$" | wrong
contains | "refund" | "A Refund is due" | correct
reference | "late" | "delayed" | review
rubric | "Is polite" | "Is polite" | review
"""),
)
def test_declared_field_type_replaces_inference(answer_type, expected, actual, outcome):
    values = ({"a": {"b": json.loads(text)}} for text in (expected, actual))
    assert score_value(*values, field_types={"a.b": answer_type}).outcome == outcome


def test_reworded_summary_needs_review_unless_another_field_is_wrong():
    reworded_ticket = TICKET | {"summary": "I cannot tell why, but May was billed two times."}
    score = score_value(TICKET, reworded_ticket)
    assert (score.outcome, score.reason) == ("review", "No field is wrong, but summary differs in wording.")
    score = score_value(TICKET, reworded_ticket | {"amount": 120})
    assert (score.outcome, score.reason) == ("wrong", "It differs from the expected answer: amount is 120, not 1200.")
    assert score.field_outcomes == {"team": "correct", "amount": "wrong", "summary": "review"}
    score = score_value(TICKET, reworded_ticket, field_types={"summary": "preference"})
    assert (score.outcome, score.field_outcomes) == ("correct", {"team": "correct", "amount": "correct"})
    assert score_value({"a": 1}, {"a": 2}, field_types={"a": "preference"}).outcome == "review"


@pytest.mark.parametrize("reply", [Reply(""), Reply("Sorry"), Reply("[1]"), Reply('{"a": nul', finish_reason="length")])
def test_reply_without_an_object_is_wrong_in_every_field(reply):
    score = score_value({"a": None, "items": [{"sku": "A1"}]}, reply)
    assert score.field_outcomes == dict.fromkeys(["a", "items", "items[].sku"], "wrong")


def test_array_items_are_aligned_before_their_fields_are_scored():
    items = [{"sku": "A1", "price": 5}, {"sku": "B2", "price": 7}]
    actual = {"items": [{"sku": "B2", "price": "$7"}, {"sku": "A1", "price": 6}]}
    score = score_value({"items": items}, actual, field_types={"items": "list"})
    assert score.field_outcomes == {"items[].sku": "correct", "items[].price": "wrong", "items": "wrong"}
    assert (
        score_value({"items": items}, actual, field_types={"items": "list", "items[].price": "preference"}).outcome
        == "correct"
    )
    assert score_value(["a", "b"], ["b", "a"]).outcome == "wrong"


def test_schema_binds_types_and_decides_which_fields_are_scored():
    sentence = "Ask the customer for more details"
    schema = {
        "properties": {
            "reasoning": {"type": "string"},
            "amount": {"anyOf": [{"type": "number"}, {"type": "null"}]},
            "action": {"$ref": "#/$defs/action"},
            "due": {"type": ["string", "null"]},
        },
        "required": ["reasoning", "amount", "action"],
        "$defs": {"action": {"enum": [sentence, "Close the ticket without a reply"]}},
    }
    expected = {"amount": 1200, "action": sentence}
    valid_reply = expected | {"reasoning": "Because.", "due": None}
    outcomes = dict.fromkeys(["amount", "action", "due"], "correct")
    score = score_value(expected, valid_reply, schema)
    assert (score.outcome, score.schema_valid, score.field_outcomes) == ("correct", True, outcomes)
    for name, value, is_valid in [
        ("amount", "$1,200", False),
        ("action", "Close the ticket without a reply", True),
        ("due", "2027-03-05", True),
    ]:
        score = score_value(expected, valid_reply | {name: value}, schema)
        assert (score.outcome, score.schema_valid, score.field_outcomes) == (
            "wrong",
            is_valid,
            outcomes | {name: "wrong"},
        )


def test_missing_field_equals_null_unless_required():
    assert score_value({"a": 1, "b": None}, {"a": 1}).outcome == "correct"
    assert score_value({"a": 1}, {"a": 1, "b": None}).outcome == "review"
    score = score_value({"a": 1, "b": None}, {"a": 1}, {"properties": {"b": {}}, "required": ["b"]})
    assert (score.outcome, score.field_outcomes) == ("wrong", {"a": "correct", "b": "wrong"})


@pytest.mark.parametrize(
    ("text", "answer_type", "expected", "reply", "outcome"),
    parse_table(r"""
Which team? | text | billing | {"reason": "It mentions billing", "team": "sales"} | wrong
Which team? | text | sales | {"reason": "It mentions billing", "team": "sales"} | correct
Which team? | text | billing | {"billing": false, "sales": true} | review
Which city? | text | Paris | {"city": "Lyon", "alternative": "Paris"} | review
How many? | number | 7 | {"result": 7, "confidence": 0.9} | correct
Is it spam? | yes_no | yes | {"spam": false, "urgent": true} | review
Tổng số tiền là bao nhiêu? | number | 1,5 | {"answer": 1.5} | correct
Tổng số tiền là bao nhiêu? | number | 1234 | {"answer": 1.234} | review
"""),
)
def test_single_value_is_read_only_from_the_answer_field(text, answer_type, expected, reply, outcome):
    question = build_question(text, expected, type=answer_type, response_format={"type": "json_object"})
    assert score_reply(question, Reply(reply)).outcome == outcome


def test_stored_fields_are_bounded_but_all_are_scored():
    expected = {f"field {index}": index for index in range(500)}
    score = score_value(expected, expected | {"field 499": 0})
    assert (score.outcome, len(score.field_outcomes)) == ("wrong", MAX_STORED_FIELDS)
    assert score_value({"a": 1}, expected | {"a": 1}).field_outcomes == {"a": "correct"}


def generate_value(rng, depth=0):
    kind = rng.choice(["leaf", "object", "array"]) if depth < 3 else "leaf"
    if kind == "object":
        return {name: generate_value(rng, depth + 1) for name in rng.sample("abcd", rng.randrange(4))}
    return [generate_value(rng, depth + 1) for _ in range(rng.randrange(4))] if kind == "array" else rng.choice(LEAVES)


def test_random_values_have_reply_independent_fields_and_match_only_themselves():
    rng = random.Random(0)
    for _ in range(400):
        expected, other = {"x": generate_value(rng)}, {"x": generate_value(rng)}
        exact_score, score = score_value(expected, expected), score_value(expected, other)
        assert (exact_score.outcome, set(exact_score.field_outcomes.values())) == ("correct", {"correct"})
        assert score.field_outcomes.keys() == exact_score.field_outcomes.keys()
        if score.outcome == "correct" and "null" not in json.dumps([expected, other]):
            assert json.dumps(expected, sort_keys=True) == json.dumps(other, sort_keys=True)
