from thinkworth.runner.judging.requests import VisibleReply, build_grading_request
from thinkworth.runner.questions.question import Question


def test_json_request_contains_only_the_fields_that_the_rules_left_in_review():
    expected = '{"order_id": 4411, "total": 1200, "summary": "The screen arrived cracked."}'
    question = Question(id="q", question="Extract the ticket.", answers=(expected,), type="json")
    reply = VisibleReply('{"order_id": 4411, "total": "$1,200", "summary": "cracked screen"}')
    prompt = build_grading_request(question, reply)["messages"][0]["content"]
    assert 'Extracted values: ["cracked screen"]' in prompt and "4411" not in prompt and "1,200" not in prompt
