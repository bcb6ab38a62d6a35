from thinkworth.runner.questions.question import Question
from thinkworth.runner.worker.preflight.checks import _sample_conversation_shapes


def test_many_system_prompts_do_not_hide_a_rare_conversation_shape():
    text_questions = [
        Question(id=str(index), question="Why?", answers=("a",), system=f"Prompt {index}") for index in range(30)
    ]
    tools = [({"type": "function", "function": {"name": "f", "description": text}},) for text in ("weather", "天气")]
    tool_questions = [text_questions[0].model_copy(update={"tools": definitions}) for definitions in tools]
    assert _sample_conversation_shapes([*text_questions, *tool_questions])[:4] == [
        text_questions[0],
        *tool_questions,
        text_questions[1],
    ]
