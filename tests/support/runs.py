"""Submit and execute runs in the test's process."""

from collections import Counter

from thinkworth.runner import paths
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.grid import Grid, build_configurations
from thinkworth.runner.runs.spec import RunSpec
from thinkworth.runner.service.questions.sets import NewSet
from thinkworth.runner.service.runs.lifecycle import Submission
from thinkworth.runner.worker.run_executor import execute_run


def make_questions(question_count, categories=("general",)):
    return [
        Question(
            id=f"q{index}",
            category=categories[index % len(categories)],
            question=f"What is {index} + {4 - index}?",
            answers=("4",),
            type="number",
        )
        for index in range(question_count)
    ]


def get_question_number(body):
    return int(body["messages"][-1]["content"].split()[2])


def save_questions(workspace, questions):
    return workspace.sets.save_set(NewSet(name="sums", source="a test", questions=questions)).id


def submit_run(workspace, server, count=4, thinking=("off", "on"), max_tokens=100, set_id=None, pool=False, **settings):
    """Submit a run on one fake server or a list of them, and return its ID."""
    servers = [Server(fake_server.url) for fake_server in (server if isinstance(server, list) else [server])]
    grid = Grid(servers=servers, thinking=thinking, max_tokens=max_tokens, pool=pool)
    return submit_grids(workspace, [grid], set_id or save_questions(workspace, make_questions(count)), **settings)


def submit_grids(workspace, grids, set_id, **settings):
    spec = RunSpec(name="a run", configurations=build_configurations(grids), set_id=set_id, **settings)
    return workspace.runs.submit_run(Submission(spec=spec))


def finish_run(workspace, run_id):
    execute_run(workspace.queue, workspace.queue.claim_run(run_id))
    return workspace.results.list_answers(run_id, with_text=True)


def read_event_log():
    return paths.get_log_path("thinkworth").read_text()


def count_outcomes(answers):
    return Counter(answer["outcome"] for answer in answers)
