import math

from thinkworth.db.tables import PlanEntry
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.spec import Configuration
from thinkworth.runner.worker.jobs.job import Arm, Job
from thinkworth.runner.worker.scheduling.job_queue import JobQueue


def make_job(position, block=0, **fields):
    arm = Arm(position, Configuration(name="-", thinking=str(100 - position)), None)
    return Job(1, arm, PlanEntry(block, block, block), Question(id="q", question="?", answers=("4",)), 0, 0, **fields)


def test_followers_wait_for_their_leader_and_unanswered_ones_are_requeued():
    leader = make_job(0, thinking_format=object())
    followers = [make_job(position, leader_id=leader.answer_id) for position in (1, 2)]
    queue = JobQueue([leader, *followers])
    queue.release_job(queue.acquire_job("a"))  # the server was lost before the trace ended
    assert [queue.acquire_job("a"), queue.acquire_job("a")] == [leader, None]
    queue.mark_answered(leader)
    queue.mark_answered(followers[0])
    assert not queue.is_finished
    queue.release_job(leader)
    assert [queue.acquire_job("a"), queue.acquire_job("a")] == [followers[1], None]


def test_later_blocks_wait_for_the_first_until_the_priority_deadline():
    queue = JobQueue(jobs := [make_job(0), make_job(0, block=1)])
    queue.priority_deadline = math.inf
    assert [queue.acquire_job("a"), queue.acquire_job("a")] == [jobs[0], None]
    queue.priority_deadline = 0
    assert queue.acquire_job("a") is jobs[1]
