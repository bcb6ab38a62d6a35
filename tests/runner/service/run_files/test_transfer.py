import gzip
import json
import random

import pytest
from support.open_ended_runs import make_preference, store_judged_run

from thinkworth.db import preferences, runs
from thinkworth.db.sql import execute_sql
from thinkworth.db.tables import AcceptedAnswer, Override
from thinkworth.runner.errors import UserError
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.service.path_redaction import PathRedactor
from thinkworth.runner.service.questions.rows import compute_digest
from thinkworth.runner.service.run_files import serialization
from thinkworth.runner.service.run_files.schema import VERSION
from thinkworth.runner.service.runs.decisions import Extension, TeamDecision
from thinkworth.runner.service.runs.lifecycle import ServerCredentials
from thinkworth.runner.verdict.inputs import Criteria
from thinkworth.runner.verdict.models import RunAnalysis

MODES = {"off": "cwrwke", "on": "ccccwc"}
HEADER_LINE, QUESTION_LINE, ANSWER_LINE = 1, 2, 8  # line indexes in a run file


def decode_lines(data):
    return [json.loads(line) for line in gzip.decompress(data).splitlines()]


def encode_lines(lines):
    return gzip.compress("".join(json.dumps(line) + "\n" for line in lines).encode())


@pytest.fixture
def run_file(workspace, make_run):
    run_id = make_run(MODES, reply="答案：đúng\r\n\x00\u2028", server="http://127.0.0.1:9")
    workspace.decisions.set_criteria(run_id, Criteria(margin=0.1, hourly_price=2))
    workspace.decisions.record_decision(run_id, TeamDecision(configuration="on", note="Worth it", who="Mai"))
    with workspace.store.begin_write() as session:
        answer_id = {"run_id": run_id, "configuration": 0, "question": 2, "repeat": 0}
        session.add(Override(id=1, outcome="correct", previous="review", who="Mai", **answer_id))
        execute_sql(session, "UPDATE answer SET override = 'correct' WHERE outcome = 'review'")
    return workspace.run_files.export_run(run_id)


def test_imported_run_has_same_report(workspace, run_file):
    original_report, imported_report = (
        workspace.results.build_report(1),
        workspace.results.build_report(workspace.run_files.import_run(run_file)),
    )
    # The last finding differs, since export redacts the directory in its error message.
    imported_report.configurations[0].findings[-1] = original_report.configurations[0].findings[-1]
    compared_fields = {*RunAnalysis.model_fields, "decision"}
    assert imported_report.model_dump(include=compared_fields) == original_report.model_dump(include=compared_fields)
    assert imported_report.question_set == original_report.question_set.model_copy(update={"id": 2})
    assert (imported_report.run.created_at, imported_report.setups["on"].hardware) == (
        original_report.run.created_at,
        "Some CPU",
    )
    assert (
        workspace.results.list_answers(2, with_text=True)[:10] == workspace.results.list_answers(1, with_text=True)[:10]
    )
    assert decode_lines(workspace.run_files.export_run(2))[QUESTION_LINE:] == decode_lines(run_file)[QUESTION_LINE:]
    assert decode_lines(run_file)[-1]["who"] == "Mai"
    assert [summary.id for summary in workspace.sets.list_versions()] == [1]


def test_export_redacts_directories(workspace, run_file):
    runs.update_run(
        workspace.store, 1, status="failed", message="It stopped.\nThe log is C:\\My secret\\logs\\run.log."
    )
    text = gzip.decompress(workspace.run_files.export_run(1)).decode()
    assert "secret" not in text and "127.0.0.1" not in text
    assert '"model":"model.gguf"' in text and "The log is run.log." in text


def test_redaction_disambiguates_equal_file_names():
    configurations = [Configuration(name=f"off ({path})", model=path) for path in ("/a/m.gguf", "/b/a/m.gguf")]
    spec = RunSpec(name="both", configurations=configurations, set_id=1, baseline="off (/b/a/m.gguf)")
    redacted_spec = PathRedactor(spec, [], "").redact_record(spec)
    assert [configuration.model for configuration in redacted_spec.configurations] == ["m.gguf", "m (2).gguf"]
    assert redacted_spec.baseline == "off (m (2).gguf)"


def test_import_strips_executables_paths_and_servers(workspace, run_file):
    lines = decode_lines(run_file)
    lines[HEADER_LINE]["status"] = "cancelled"
    lines[HEADER_LINE]["spec"]["llama_server"] = "/some/program"
    lines[HEADER_LINE]["spec"]["configurations"][0] |= {"model": "/some/file.gguf", "server": "http://127.0.0.1:9"}
    run_id = workspace.run_files.import_run(encode_lines(lines))
    spec = workspace.runs.get_spec(run_id)
    assert (spec.llama_server, spec.configurations[0].server, spec.configurations[0].model) == (None, None, "file.gguf")
    with pytest.raises(UserError):
        workspace.runs.resume_run(run_id, ServerCredentials())
    with pytest.raises(UserError):
        workspace.decisions.extend_run(run_id, Extension(questions=1))
    assert workspace.queue.claim_run() is None
    assert runs.find_previous_configuration(workspace.store, "file.gguf", 99) is None


def test_running_run_is_exported_as_cancelled(workspace, run_file):
    runs.update_run(workspace.store, 1, status="running", planned=20)
    assert (
        workspace.runs.get_run(workspace.run_files.import_run(workspace.run_files.export_run(1))).status == "cancelled"
    )


def test_imported_accepted_answers_do_not_change_local_set(workspace, run_file):
    lines = decode_lines(run_file)
    lines[QUESTION_LINE]["accepted"] = ["one"]
    run_id = workspace.run_files.import_run(encode_lines(lines))
    local_question = workspace.sets.load_questions(1)[0]
    assert (local_question.answers, workspace.sets.load_questions(2)[0].answers) == (("1",), ("1", "one"))
    assert len(runs.find_shared_questions(workspace.store, 1, run_id)) == 6
    with workspace.store.begin_write() as session:
        session.add(AcceptedAnswer(question_digest=compute_digest(local_question), answer="một", who="Mai"))
    assert decode_lines(workspace.run_files.export_run(run_id))[QUESTION_LINE] == lines[QUESTION_LINE] | {
        "accepted": ["one", "một"]
    }


def test_invalid_run_files_are_rejected_atomically(workspace, run_file):
    def modify_line(line_index, **values):
        lines = decode_lines(run_file)
        lines[line_index] |= values
        return encode_lines(lines)

    for data, cause in [
        (b"", "not a Thinkworth run file"),
        (b"id,question\n", "not a Thinkworth run file"),
        (modify_line(0, version=VERSION + 1, new_field=1), "newer Thinkworth"),
        (run_file[:-4], "truncated"),
        (encode_lines(decode_lines(run_file)[:-1]), "unexpected end of file"),
        (encode_lines([*decode_lines(run_file), {}]), "follows the last record"),
        (modify_line(HEADER_LINE, status="queued"), "status"),
        (modify_line(HEADER_LINE, planned=99), "cannot have 12"),
        (modify_line(QUESTION_LINE, block=500), "skips a block"),
        (modify_line(QUESTION_LINE, context_from=0), "context_from must be less than 0"),
        (modify_line(QUESTION_LINE, question=None), "the answer's question is missing"),
        (modify_line(HEADER_LINE, scorer_version=2**31), "scorer_version"),
        (modify_line(ANSWER_LINE, question=6), "line 9 .the answer was not planned"),
        (modify_line(ANSWER_LINE, configuration=1), "duplicate"),
        (modify_line(ANSWER_LINE, outcome="great"), "outcome"),
        (modify_line(ANSWER_LINE, total_ms=float("nan")), "total_ms"),
        (modify_line(ANSWER_LINE, chunks=2**40), "chunks"),
        (modify_line(ANSWER_LINE, tool_calls="[1]"), "line 9"),
        (modify_line(ANSWER_LINE, field_outcomes='{"total": "great"}'), "line 9"),
        (modify_line(ANSWER_LINE, grade="great"), "grade"),
        (modify_line(ANSWER_LINE, content="\ud800"), "line 9"),
        (modify_line(-1, repeat=3), "override"),
        (gzip.compress(gzip.decompress(run_file).replace(b"{{ messages }}", b"other")), "hash"),
        (modify_line(ANSWER_LINE, content="a" * serialization.MAX_LINE_BYTES), "too large"),
    ]:
        with pytest.raises(UserError, match=cause):
            workspace.run_files.import_run(data)
    assert len(workspace.runs.list_runs()) == 1


def test_mutated_run_file_is_rejected_or_yields_report(workspace, run_file):
    generator, import_count = random.Random(0), 0
    for _ in range(80):
        parent = lines = decode_lines(run_file)
        key = generator.choice([HEADER_LINE, HEADER_LINE, QUESTION_LINE, ANSWER_LINE])
        while isinstance(child := parent[key], dict | list) and child:
            parent, key = child, generator.choice(list(child) if isinstance(child, dict) else range(len(child)))
        parent[key] = generator.choice([None, -1, 10**30, 1e308, "", "²", [], {}])
        try:
            run_id = workspace.run_files.import_run(encode_lines(lines))
        except UserError:
            continue
        import_count += 1
        assert workspace.results.build_report(run_id).model_dump_json()
    assert 0 < import_count < 80


def test_preferences_round_trip_and_are_validated(workspace):
    run_id = store_judged_run(workspace, 2, judge="http://127.0.0.1:9")
    preferences.save_preferences(workspace.store, run_id, [make_preference((1, 0, 0, 1), "tie", "Mai")])
    lines = decode_lines(data := workspace.run_files.export_run(run_id))
    assert "127.0.0.1" not in json.dumps(lines)
    imported_id = workspace.run_files.import_run(data)
    assert [(row["who"], row["winner"]) for row in lines[-2:]] == [("Mai", "tie"), ("the-judge", "second")]
    assert decode_lines(workspace.run_files.export_run(imported_id))[QUESTION_LINE:] == lines[QUESTION_LINE:]
    for values, cause in [
        ({"winner": "both"}, "winner"),
        ({"first": 1}, "first must be less than second"),
        ({"second": 2}, "missing or failed answer"),
        ({"by_model": False}, "duplicate"),
    ]:
        with pytest.raises(UserError, match=cause):
            workspace.run_files.import_run(encode_lines([*lines[:-1], lines[-1] | values]))


def test_format_3_run_file_imports(workspace, run_file):
    lines = decode_lines(run_file)
    lines[0]["version"] = 3
    for line in lines:
        for name in ("preferences", "grade", "schema_valid", "field_outcomes"):
            line.pop(name, None)
    assert len(workspace.results.list_answers(workspace.run_files.import_run(encode_lines(lines)))) == 12
