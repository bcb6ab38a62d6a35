import pytest
from support.scoring_cases import get_outcome, parse_table


@pytest.mark.parametrize(
    ("reply", "outcome"),
    parse_table(r"""
{"b": [1, 2.0], "a": true} | correct
Here it is [1]:\n```json\n{"a": true,\n "b": [1, 2]}\n```\nUse {braces} with care [2]. | correct
<think>{"a": false}</think>{"a": true, "b": [1, 2]} | correct
<think>{"a": true, "b": [1, 2]}</think>{"a": false} | wrong
{"a": 1, "b": [1, 2]} | wrong
{"a": true, "b": [2, 1]} | wrong
{"a": true, "b": [1, "2"]} | correct
{"a": true, "b": [1, 2], "c": null} | review
{"result": {"a": true, "b": [1, 2]}} | wrong
{"result": {"a": true, "b": [1, 2]},} | wrong
{'a': True, 'b': [1, 2]} | wrong
{"a": true, "b": [1, 2]} or {"a": false} | review
I cannot help with that. | no_answer
"""),
)
def test_json_is_compared_as_values(reply, outcome):
    assert get_outcome("Extract it.", '{"a": true, "b": [1, 2]}', reply) == outcome
