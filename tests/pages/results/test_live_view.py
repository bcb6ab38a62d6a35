"""The Results page of a running run."""

import pytest
from support.fake_server import run_fake_server
from support.helpers import provide_session
from support.pages import run_page
from support.runs import make_questions, save_questions, submit_run

from thinkworth.db.tables import AnswerRecord
from thinkworth.runner.runs.protocol import Activity, Heartbeat, LiveReply, Step
from thinkworth.runner.service.runs.live_view import OutcomeCounts

MARKUP = "<img src=x> **bold**"


@pytest.fixture
def send_heartbeat(workspace):
    """Claim a run whose first block has three questions. All but one of its six replies have finished."""
    set_id = save_questions(workspace, make_questions(24, ["general"]))
    with run_fake_server() as server:
        assignment = workspace.queue.claim_run(submit_run(workspace, server, set_id=set_id))
    positions = [entry.question for entry in assignment.plan]
    rows = [(0, 0, "correct"), (0, 1, "wrong"), (0, 2, "cut_off"), (1, 0, "correct"), (1, 1, "review")]
    rows.append((1, 3, "correct"))  # a short reply in the next block
    answers = [
        AnswerRecord(
            run_id=1, configuration=arm, question=positions[index], repeat=0, outcome=outcome, completion_tokens=30
        )
        for arm, index, outcome in rows
    ]
    fields = {"configuration": 1, "repeat": 0, "block": 0, "question_text": MARKUP, "is_thinking": True, "text": MARKUP}
    # The worker takes its snapshot before the answers, so a reply may be both streaming and stored.
    replies = [LiveReply(question=position, token_count=900, **fields) for position in positions[1:3]]
    steps = [Step(name=MARKUP, stage=0, status="done", seconds=150), Step(name="Judge", stage=1)]
    heartbeat = Heartbeat(activity=Activity(steps=steps), answers=answers, replies=replies)
    return lambda: workspace.queue.send_heartbeat(1, assignment.attempt, heartbeat)


def test_bounds_count_unfinished_replies_as_unknown_and_ignore_later_blocks(workspace, send_heartbeat):
    send_heartbeat()
    off_bounds, on_bounds = workspace.runs.get_first_block_bounds(1)
    assert (off_bounds.overall, off_bounds.min_tokens) == (OutcomeCounts(correct=1, wrong=2, unknown=0), 30)
    assert (on_bounds.overall, on_bounds.min_tokens) == (OutcomeCounts(correct=1, wrong=0, unknown=2), 320)


def test_viewer_sees_steps_preview_and_replies_as_text_and_starts_the_snapshots(workspace, send_heartbeat):
    assert not send_heartbeat().is_watched
    provide_session(workspace, role="viewer")
    page = run_page("results")
    assert send_heartbeat().is_watched
    markup = "".join(element.proto.body for element in page.get("html"))
    assert "<img" not in markup
    assert markup.count("&lt;img src=x&gt; **bold**") == 5
    assert all(text in markup for text in ("Done in 2.5 min", "To come", "Thinking, about 900 tokens"))
    assert page.dataframe[0].value.loc["general"].tolist() == ["1 correct, 2 wrong", "1 correct, 2 unknown"]
