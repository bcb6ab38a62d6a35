import pytest

from thinkworth.runner.errors import UserError
from thinkworth.runner.templates.conversation import parse_conversation


def test_parse_conversation_retains_only_prompt_fields():
    body = parse_conversation('{"model": "m", "messages": [{"role": "user", "content": "Hi", "name": "An"}]}')
    assert body == {"messages": [{"role": "user", "content": "Hi", "name": "An"}]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[", "not JSON"), ("[]", "no messages"), ('[{"role": "usr"}]', "messages 1 role"), ("7", "list")],
)
def test_invalid_conversation_error_names_the_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        parse_conversation(text)
