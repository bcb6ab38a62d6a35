"""Run promptfoo, Inspect and lm-eval with the same prompts and sampling as Thinkworth.

They are installed outside the project, in one directory: `promptfoo/node_modules` (with Node.js in `node/`, or on
PATH), and the virtual environments `inspect/v` (inspect-ai, openai) and `lmeval/v` (lm-eval[api]).
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from thinkworth.runner.llama.models.presets import DEFAULT_MODEL
from thinkworth.runner.llama.models.sampling import resolve_sampling
from thinkworth.runner.questions.prompt import build_messages
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.settings import DEFAULT_BUDGET_MESSAGE

Command = list[str | Path]
SAMPLING = resolve_sampling(
    model=DEFAULT_MODEL, metadata=None, server_defaults=None, thinking="on"
).sampling.model_dump()
# promptfoo sends requests to its vendor even with telemetry disabled.
LOOPBACK_ONLY = """const send = globalThis.fetch;
globalThis.fetch = (target, ...rest) => new URL(target.url ?? target).hostname === "127.0.0.1"
  ? send(target, ...rest) : Promise.reject(new Error("only loopback is allowed"));
"""
INSPECT_TASK = """from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import includes

@task
def comparison():
    return Task(dataset=json_dataset("rows.jsonl", FieldSpec(input="prompt", target="answer")), scorer=includes())
"""
LM_EVAL_SCORER = """def score_reply(doc, results):
    return {"acc": float(doc["answer"].lower() in (results[0] or "").lower())}
"""


@dataclass(frozen=True)
class Workload:
    url: str
    questions: list[Question]
    max_tokens: int
    concurrency: int | None  # None is the peer's default
    directory: Path
    modes: Sequence[str] = ("on", "off")  # each is off, on or a budget


@dataclass(frozen=True)
class PeerCommand:
    commands: list[Command]
    environment: dict[str, str]
    success_codes: tuple[int, ...] = (0,)


def _build_extra_body(mode: str) -> dict[str, object]:
    body = SAMPLING | {"chat_template_kwargs": {"enable_thinking": mode != "off"}}
    if mode.isdecimal():
        body |= {"thinking_budget_tokens": int(mode), "reasoning_budget_message": DEFAULT_BUDGET_MESSAGE}
    return body


def _write_rows(workload: Workload) -> list[dict[str, str]]:
    rows = [
        {"prompt": build_messages(question)[-1]["content"], "answer": question.answers[0]}
        for question in workload.questions
    ]
    (workload.directory / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


def prepare_promptfoo(peers_directory: Path, workload: Workload) -> PeerCommand:
    provider_config = {
        "apiBaseUrl": f"{workload.url}/v1",
        "apiKey": "none",
        "max_tokens": workload.max_tokens,
        "showThinking": False,
    }
    provider_config |= {"temperature": SAMPLING["temperature"], "top_p": SAMPLING["top_p"]}
    settings = {
        "prompts": ["{{prompt}}"],
        "providers": [
            {
                "id": "openai:chat:local",
                "label": mode,
                "config": provider_config | {"passthrough": _build_extra_body(mode)},
            }
            for mode in workload.modes
        ],
        "defaultTest": {"assert": [{"type": "icontains", "value": "{{answer}}"}]},
        "tests": [{"vars": row} for row in _write_rows(workload)],
    }
    (workload.directory / "promptfooconfig.json").write_text(json.dumps(settings))
    (preload := workload.directory / "loopback.cjs").write_text(LOOPBACK_ONLY)
    environment = {
        f"PROMPTFOO_DISABLE_{feature}": "1" for feature in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    }
    environment |= {"PROMPTFOO_CONFIG_DIR": str(workload.directory / "home"), "NODE_OPTIONS": f"--require {preload}"}
    environment["PATH"] = f"{peers_directory / 'node' / 'bin'}{os.pathsep}{os.environ['PATH']}"
    command: Command = [peers_directory / "promptfoo/node_modules/.bin/promptfoo", "eval", "-c", "promptfooconfig.json"]
    command += ["-j", str(workload.concurrency)] if workload.concurrency else []
    return PeerCommand([command], environment, success_codes=(0, 100))  # 100 means that some assertions failed


def prepare_inspect(peers_directory: Path, workload: Workload) -> PeerCommand:
    _write_rows(workload)
    (workload.directory / "task.py").write_text(INSPECT_TASK)
    command: Command = [
        peers_directory / "inspect/v/bin/inspect",
        "eval",
        "task.py",
        "--max-tokens",
        str(workload.max_tokens),
    ]
    for mode in workload.modes:
        model = {
            "model": "openai-api/local/local",
            "base_url": f"{workload.url}/v1",
            "extra_body": _build_extra_body(mode),
            "model_args": {"client_timeout": 7200},  # a queued request would otherwise time out and be repeated
        }
        command += ["--model-spec", json.dumps(model)]
    command += ["--max-connections", str(workload.concurrency)] if workload.concurrency else []
    directories = {name: str(workload.directory / "home") for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME")}
    return PeerCommand([command], directories | {"LOCAL_API_KEY": "none", "HF_HUB_OFFLINE": "1"})


def prepare_lm_eval(peers_directory: Path, workload: Workload) -> PeerCommand:
    _write_rows(workload)
    task = {
        "task": "comparison",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(workload.directory / "rows.jsonl")}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "{{prompt}}",
        "doc_to_target": "{{answer}}",
        "generation_kwargs": {"until": [], "max_gen_toks": workload.max_tokens, "do_sample": True, "temperature": 1},
        "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
    }
    lines = [f"{name}: {json.dumps(value)}" for name, value in task.items()]
    (workload.directory / "comparison.yaml").write_text(
        "\n".join([*lines, "process_results: !function scorer.score_reply"])
    )
    (workload.directory / "scorer.py").write_text(LM_EVAL_SCORER)
    model = f"model=local,base_url={workload.url}/v1/chat/completions,timeout=3600"
    model += f",num_concurrent={workload.concurrency or 1}"
    command: Command = [
        peers_directory / "lmeval/v/bin/lm_eval",
        "--model",
        "local-chat-completions",
        "--model_args",
        model,
    ]
    command += ["--apply_chat_template", "--include_path", ".", "--tasks", "comparison", "--log_samples"]
    commands = [
        [*command, "--gen_kwargs", json.dumps(_build_extra_body(mode)), "--output_path", mode]
        for mode in workload.modes
    ]
    offline_flags = dict.fromkeys(("HF_DATASETS_OFFLINE", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"), "1")
    environment = {
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "HF_HOME": str(workload.directory / "home"),
        "OPENAI_API_KEY": "none",
    }
    return PeerCommand(commands, offline_flags | environment)


PEERS = {
    "promptfoo": (prepare_promptfoo, "promptfoo"),
    "Inspect": (prepare_inspect, "inspect"),
    "lm-eval": (prepare_lm_eval, "lmeval"),
}


def list_installed_peers(peers_directory: Path) -> list[str]:
    return [name for name, (_, directory) in PEERS.items() if (peers_directory / directory).is_dir()]
