import base64
import csv
import html
import io
import json
import re
import shlex
from xml.etree import ElementTree

import httpx
import pytest
from pyarrow import parquet
from support.helpers import run_llama_server
from support.stored_runs import store_self_judged_run

from thinkworth.runner.cli.report_output import print_report
from thinkworth.runner.errors import UserError
from thinkworth.runner.runs.load_levels import LoadLevel, LoadSample
from thinkworth.runner.runs.settings import DEFAULT_BUDGET_MESSAGE
from thinkworth.runner.runs.spec import TemplateChoice
from thinkworth.runner.service.export import exporters
from thinkworth.runner.service.export.serving_config import build_serving_configs
from thinkworth.runner.service.runs.decisions import TeamDecision
from thinkworth.runner.templates.template import CHATML

MARKUP = "<script>alert(1)</script>"


def test_html_report_is_escaped_self_contained_and_omits_directories(workspace, make_run):
    template = TemplateChoice(name=f"{MARKUP}\x01{'😀' * 40}", source="file ../secret/t.jinja", text=f"\n{MARKUP}")
    run_id = make_run({"off": "w" * 39 + "e", "on": "c" * 40}, name=MARKUP, template=template, system=MARKUP)
    workspace.decisions.record_decision(run_id, TeamDecision(configuration="off", note=f"太慢 {MARKUP}", who="Mai"))
    report = workspace.results.build_report(run_id)
    report_html = exporters.export_html(report).decode()
    assert "<script" not in report_html and "secret" not in report_html
    assert all(target.startswith(("data:", "#")) for target in re.findall(r'(?:src|href)="([^"]*)', report_html))
    text = html.unescape(report_html)
    first_page = text[text.index("<body>") : text.index("Appendix")]
    assert first_page.index(report.recommendation.action) < first_page.index("<img") < first_page.index("太慢")
    for expected in (
        "太慢",
        "Some CPU",
        "ours, version 1",
        "file t.jinja",
        report.setups["on"].template_hash,
        report.method,
    ):
        assert expected in text
    assert "the team's choice: off" in text and "the recommended configuration: on" in text
    images = re.findall(r'<img src="[^,]*,([^"]*)', report_html)
    assert len(images) == 3
    assert all(ElementTree.fromstring(base64.b64decode(image)).tag.endswith("svg") for image in images)


def test_run_without_replies_has_html_report(workspace, make_run):
    report_html = exporters.export_html(workspace.results.build_report(make_run({"off": "ee", "on": "ee"}))).decode()
    assert "Every request failed" in report_html and "llama-server --model" not in report_html


def test_serving_config_retains_generation_settings_and_omits_batching(workspace, make_run):
    (default_config,) = build_serving_configs(workspace.results.build_report(make_run({"off": "cc"})))
    assert (default_config.command, default_config.files) == (
        "llama-server --model model.gguf --jinja --parallel 1 --ctx-size 2048",
        {},
    )
    template = TemplateChoice(name="chatml", text=CHATML.text)
    (budget_config,) = build_serving_configs(
        workspace.results.build_report(make_run({"64": "cc"}, template=template, system="Be brief."))
    )
    assert budget_config.files == {"template.jinja": CHATML.text}
    assert DEFAULT_BUDGET_MESSAGE in shlex.split(budget_config.command)
    body = json.loads(budget_config.request)
    assert body["messages"][0] == {"role": "system", "content": "Be brief."}
    assert '"Answer:"' in body["messages"][1]["content"] and body["max_tokens"] == 512


def test_serving_config_starts_working_server(workspace, make_run, llama_binary, small_model, tmp_path, monkeypatch):
    template = TemplateChoice(name="ours", text=f"MARK{CHATML.text}")
    (config,) = build_serving_configs(
        workspace.results.build_report(make_run({"64": "cc"}, template=template, max_tokens=1))
    )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "template.jinja").write_text(config.files["template.jinja"])
    with run_llama_server(llama_binary, small_model, *shlex.split(config.command)[3:], "--threads", 1) as url:
        prompt, reply = (
            httpx.post(url + path, content=config.request, trust_env=False, timeout=120).json()
            for path in ("/apply-template", "/v1/chat/completions")
        )
    assert prompt["prompt"].startswith("MARK") and reply["usage"]["completion_tokens"] == 1


@pytest.mark.parametrize(
    ("reply", "cell"),
    [
        ("=1+1\n答案：đúng", "'=1+1\n答案：đúng"),
        ("-5", "-5"),
        ("😀" * 20_000, "😀" * 16_000 + exporters.TRUNCATION_SUFFIX),
    ],
    ids=["formula", "negative", "long"],
)
def test_csv_escapes_formulas_and_parquet_is_exact(workspace, make_run, reply, cell):
    report = workspace.results.build_report(make_run({"off": "ce"}, reply=reply))
    data = exporters.export_csv(workspace, report)
    first_row, second_row = csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline=""))
    assert data.startswith(b"\xef\xbb\xbf") and b",1234.5678," in data and b"secret" not in data
    assert (first_row["response"], second_row["category"], first_row["question"]) == (cell, "算术", "Câu hỏi 0?")
    rows = parquet.read_table(io.BytesIO(exporters.export_parquet(workspace, report))).to_pylist()
    assert rows[0] == workspace.results.list_answers(report.run.id, with_text=True)[0] | {
        "faults": "",
        "judge_summary": None,
    }
    assert rows[0]["response"] == reply


def test_reports_state_capacity_and_all_exports_disclose_judge(workspace, capsys):
    metadata = {"load_levels": (LoadLevel(users=4, samples=[LoadSample(total_s=3)] * 40),)}
    spec = {"users": 4, "criteria": {"longest_wait_s": 10}}
    report = print_report(workspace, store_self_judged_run(workspace, metadata=metadata, spec=spec), as_json=False)
    first_page = html.unescape(exporters.export_html(report).decode()).partition("Appendix")[0]
    for text in (capsys.readouterr().out, first_page):
        assert report.judging.summary in text and "This machine serves at least 4 users" in text
    csv_rows = list(csv.DictReader(io.StringIO(exporters.export_csv(workspace, report).decode("utf-8-sig"))))
    parquet_rows = parquet.read_table(io.BytesIO(exporters.export_parquet(workspace, report))).to_pylist()
    for rows in (csv_rows, parquet_rows):
        assert [row["judge"] or None for row in rows] == [None] * 40 + ["model"] * 40
        assert {row["judge_summary"] for row in rows} == {report.judging.summary}


def test_invalid_output_paths_are_rejected(tmp_path):
    for targets, cause in [
        ([tmp_path], "is a directory"),
        ([tmp_path / "none" / "a.csv"], "no directory"),
        ([tmp_path / "a", tmp_path / "." / "a"], "same file"),
    ]:
        with pytest.raises(UserError, match=cause):
            exporters.validate_output_paths(targets)
