"""Snapshots of the names, formats and hashes that programs and stored data depend on.

After an intended addition, regenerate them with `UPDATE_SNAPSHOTS=1 pytest tests/public_interface` and review the diff.
"""

import csv
import gzip
import hashlib
import json
import os
from enum import EnumType
from importlib.resources import files
from inspect import formatannotation
from pathlib import Path

import duckdb
import typer
from pyarrow import parquet
from support import fake_server
from support.helpers import open_operator_api, run_dashboard, write_fake_binary, write_stub_model
from typer.testing import CliRunner

from thinkworth.runner.cli.main import app

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
EXAMPLE_RUN = files("thinkworth") / "runner/service/queue/example.thinkworth"


def assert_matches_snapshot(name, actual):
    """Compare `actual` with snapshots/`name`.json. Floats are rounded to 6 digits, to be platform-independent."""
    actual = json.loads(json.dumps(actual, default=str), parse_float=lambda text: float(f"{float(text):.6g}"))
    path = SNAPSHOT_DIRECTORY / f"{name}.json"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(json.dumps(actual, indent=1, sort_keys=True, ensure_ascii=False) + "\n")
    assert actual == json.loads(path.read_text())


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def compute_digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def query_database(home, statement):
    with duckdb.connect(home / "thinkworth.duckdb") as connection:
        return connection.sql(statement).fetchall()


def describe_parameter(parameter):
    names = "/".join([*parameter.opts, *parameter.secondary_opts])
    annotation = parameter.type_descriptor.annotation
    is_enum = isinstance(annotation, EnumType)
    value_type = "|".join(member.value for member in annotation) if is_enum else formatannotation(annotation)
    flags = [flag for flag in ("required", "multiple", "is_flag", "hidden") if getattr(parameter, flag, False)]
    return " ".join([names, value_type, f"default={parameter.default}", *flags, *filter(None, [parameter.envvar])])


def describe_commands(command, path="thinkworth"):
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    options = [parameter for parameter in command.params if parameter not in arguments]
    commands = {path: [*map(describe_parameter, arguments), *sorted(map(describe_parameter, options))]}
    for name, subcommand in getattr(command, "commands", {}).items():
        commands |= describe_commands(subcommand, f"{path} {name}")
    return commands


def remove_documentation(node):
    """Remove the prose from an OpenAPI document. A schema property with the same name is a dict, and is retained."""
    if isinstance(node, list):
        return [remove_documentation(element) for element in node]
    if not isinstance(node, dict):
        return node
    return {
        name: sorted(value) if name == "required" and isinstance(value, list) else remove_documentation(value)
        for name, value in node.items()
        if not (name in ("description", "summary", "title") and isinstance(value, str))
    }


def test_commands_and_options_match_snapshot():
    assert_matches_snapshot("commands", describe_commands(typer.main.get_command(app)))


def test_openapi_document_matches_snapshot():
    with run_dashboard(), open_operator_api() as api:
        document = api.get("/openapi.json").json()
    del document["info"]["version"]
    assert_matches_snapshot("openapi", remove_documentation(document))


def test_example_report_and_exports_match_snapshots(tmp_path):
    csv_path, parquet_path, run_path = tmp_path / "a.csv", tmp_path / "a.parquet", tmp_path / "a.thinkworth"
    run_command("import", EXAMPLE_RUN)
    report = json.loads(run_command("report", 1, "--json", "--csv", csv_path, "--parquet", parquet_path))
    run_command("export", 1, run_path)
    del report["question_set"]["created_at"]  # the time of the import
    report["answers"] = {"first": report["answers"][0], "digest": compute_digest(report["answers"])}
    assert_matches_snapshot("example_report", report)

    run_records = [json.loads(line) for line in gzip.decompress(run_path.read_bytes()).splitlines()]
    with csv_path.open(encoding="utf-8-sig") as file:
        columns = {
            "answers.csv": next(csv.reader(file)),
            "answers.parquet": [f"{field.name} {field.type}" for field in parquet.read_schema(parquet_path)],
            "questions.csv": run_command("questions", "export", "quick", "--format", "csv").splitlines()[0],
            "run file": sorted({" ".join(sorted(record)) for record in run_records}),
        }
    assert_matches_snapshot("export_columns", columns)


def test_suite_digests_match_snapshot(home):
    names = ["quick", "standard", "large", "suite:18:zh:7"]
    digests = {name: compute_digest(run_command("questions", "export", name)) for name in names}
    digests["stored"] = query_database(home, "SELECT size, digest FROM question_set ORDER BY id")
    assert_matches_snapshot("suite_digests", digests)


def test_fingerprints_and_request_hashes_match_snapshot(home, tmp_path, monkeypatch):
    """A change to these hashes invalidates the cache of stored answers."""
    # The request hash covers the binary's content, so the script must not contain a temporary path.
    (binary := tmp_path / "llama-server").write_text('#!/bin/sh\nexec "$FAKE_BINARY" "$@"\n')
    binary.chmod(0o755)
    monkeypatch.setenv("FAKE_BINARY", str(write_fake_binary(tmp_path, "--thinking-tokens", 8)))
    monkeypatch.setenv("THINKWORTH_LLAMA_SERVER", str(binary))
    model = write_stub_model(tmp_path / "stub.gguf", fake_server.VALID_TEMPLATE.read_text())
    run_command("run", "--model", model, "--limit", 2, "--thinking", "off,on,64", "--system", "Be brief.")
    answer_query = "SELECT configuration, question, seed, request_hash, prompt_hash FROM answer ORDER BY ALL"
    hashes = {
        "fingerprints": query_database(home, "SELECT fingerprint FROM configuration ORDER BY position"),
        "answers": [" ".join(map(str, row)) for row in query_database(home, answer_query)],
    }
    assert_matches_snapshot("reuse_hashes", hashes)
