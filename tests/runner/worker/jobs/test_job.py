from support.runs import save_questions, submit_grids

from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.worker.jobs.job import Arm, create_jobs


def make_question(number, context="", **fields):
    return Question(**{"id": str(number), "context": context, "question": f"{number}?", "answers": ("1",)} | fields)


def test_jobs_sort_by_thinking_then_prompt_length_within_block(workspace):
    texts = [("", "a?"), ("long passage", "b?"), ("short", "c?"), ("", "dddd?"), ("long passage", "eeee?")]
    questions = [make_question(text[0], context, question=text) for context, text in texts]
    run_id = submit_grids(workspace, [Grid(models=["smollm3-3b"])], save_questions(workspace, questions))
    assignment = workspace.queue.claim_run(run_id)
    arms = [Arm(position, configuration, None) for position, configuration in enumerate(assignment.spec.configurations)]
    order = [(job.arm.configuration.thinking, job.question.id) for job in create_jobs(assignment, arms, ())]
    assert order == [(mode, name) for mode in ("on", "off") for name in "ebcda"]
