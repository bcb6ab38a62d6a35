"""Measure routing policies on BIG-Bench-Hard's paired outcomes, where a reply's characters stand for its tokens.

python benchmarks/policy.py splits [--count 10]       the saving and the loss on the questions outside the fit
python benchmarks/policy.py shuffles [--count 100]    false claims of an advantage, with the texts shuffled
python benchmarks/policy.py speed                     the times to fit, load and apply
python benchmarks/policy.py live URL POLICY.json QUESTIONS [--limit N] [--jobs N] [--fields JSON]
    sends fresh questions (a file, or a built-in suite) through the OpenAI client, and checks the predicted tokens
"""

import argparse
import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import timing  # noqa: F401 (it makes `support` importable)
from simulated_runs import Array, build_runs

# isort: split
from support.helpers import SHARED_DATA

from thinkworth.runner.policy.features import hash_text
from thinkworth.runner.policy.fitting import FitInput, fit_policy
from thinkworth.runner.policy.models import FitOptions, PolicyFit, TokenStatistics
from thinkworth.runner.policy.outcomes import RouteOutcomes, predict_tokens
from thinkworth.runner.policy.passages import split_recurring_prompts
from thinkworth.runner.policy.router import Policy, Route, load_policy
from thinkworth.runner.questions.clusters import find_clusters
from thinkworth.runner.questions.prompt import build_messages
from thinkworth.runner.questions.question import Question
from thinkworth.runner.verdict.statistics.answer_matrix import AnswerMatrix

MODES, FIT_SIZE, MAX_LOSS, MIN_SAVING = ("off", "on"), 1000, 0.02, 0.4
ROUTES = [Route(mode, mode, {"chat_template_kwargs": {"enable_thinking": mode == "on"}}) for mode in MODES]
LOAD_SCRIPT = """import sys, time
start = time.perf_counter()
import thinkworth
thinkworth.load_policy(sys.argv[1])
print(time.perf_counter() - start)"""


def load_outcomes() -> tuple[Array, Array, Array]:
    """Return the texts, and the outcomes and costs with the shape (modes, questions)."""
    rows = list(map(json.loads, (SHARED_DATA / "paired" / "bbh_outcomes.jsonl").read_text().splitlines()))
    is_correct, costs = (
        np.array([[row[f"{mode}_{field}"] for row in rows] for mode in MODES]) for field in ("correct", "characters")
    )
    return np.array([row["question"] for row in rows], object), is_correct, costs


def build_request(text: str) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": text}]}


def fit_questions(
    texts: Array, is_correct: Array, costs: Array, passages: Sequence[int] = (), **options: Any
) -> PolicyFit:
    questions = [Question(id="", question=text, answers=()) for text in texts]
    passages = passages or split_recurring_prompts(questions, find_clusters(questions))
    columns = {"completion_tokens": costs[:, None].astype(float), "passage": np.array(passages)}
    outcomes = RouteOutcomes(AnswerMatrix(build_runs(is_correct[:, None], columns=columns)), ["0", "1"])
    return fit_policy(FitInput(ROUTES, outcomes, list(map(build_request, texts))), FitOptions(**options))


def measure_splits(split_count: int, first_seed: int) -> None:
    (texts, is_correct, costs), totals = load_outcomes(), Counter[str]()
    for seed in range(first_seed, first_seed + split_count):
        fitted, fresh = np.split(np.random.default_rng(seed).permutation(len(texts)), [FIT_SIZE])
        fit = fit_questions(texts[fitted], is_correct[:, fitted], costs[:, fitted], request_count=len(fresh))
        policy, prediction = Policy(fit.policy), fit.prediction
        routing = [MODES.index(policy.choose(build_request(text))) for text in texts[fresh]]
        cost = costs[routing, fresh].mean()
        saving, loss = (
            1 - cost / costs[1, fresh].mean(),
            is_correct[1, fresh].mean() - is_correct[routing, fresh].mean(),
        )
        print(
            f"Split {seed}: saved {saving:.1%} (predicted {prediction.saving.value:.1%}), lost {100 * loss:.2f} points "
            f"(predicted {100 * prediction.loss.value:.2f}, at most {100 * prediction.loss.high:.2f})"
        )
        totals["Saved at least 40%"] += saving >= MIN_SAVING
        totals["Lost at most 2 points"] += loss <= MAX_LOSS
        totals["Both"] += saving >= MIN_SAVING and loss <= MAX_LOSS
        totals["Cost within the prediction interval"] += fit.fresh_tokens.low <= cost <= fit.fresh_tokens.high
    for name, count in totals.items():
        print(f"{name}: {count} of {split_count}")


def measure_shuffles(shuffle_count: int, first_seed: int) -> None:
    """Count false claims. The wider limits admit more thresholds, so they give a false claim more chances."""
    (texts, is_correct, costs), claim_count = load_outcomes(), 0
    for seed in range(first_seed, first_seed + shuffle_count):
        generator = np.random.default_rng(seed)
        size, max_loss = (FIT_SIZE, 200)[seed % 2], (MAX_LOSS, 0.1, 0.2)[seed % 3]
        text_rows, rows = (generator.permutation(len(texts))[:size] for _ in range(2))
        fit = fit_questions(texts[text_rows], is_correct[:, rows], costs[:, rows], max_loss=max_loss)
        claim_count += fit.beats_random
    print(f"Claimed an advantage in {claim_count} of {shuffle_count} shuffles")


def measure_speed() -> None:
    texts, is_correct, costs = load_outcomes()
    rows, start = np.arange(10_000) % len(texts), time.perf_counter()
    fit = fit_questions(texts[rows], is_correct[:, rows], costs[:, rows], passages=range(len(rows)))
    print(f"Fit {len(rows):,} questions: {time.perf_counter() - start:.1f} s")
    with TemporaryDirectory() as directory:
        (path := Path(directory) / "policy.json").write_text(Policy(fit.policy).to_json(), "utf-8")
        seconds = [float(subprocess.check_output([sys.executable, "-P", "-c", LOAD_SCRIPT, path])) for _ in range(5)]
        print(f"Import and load {path.stat().st_size / 1000:.0f} kB: median {np.median(seconds):.3f} s")
        policy = load_policy(path)
    cases = {"BIG-Bench-Hard": texts, "1 MB of English": [" ".join(texts)[:1_000_000]] * 200}
    cases["100,000 Chinese characters"] = ["".join(chr(0x4E00 + index * 7 % 3000) for index in range(100_000))] * 200
    for name, case_texts in cases.items():
        milliseconds = []
        for request in map(build_request, case_texts):
            start = time.perf_counter()
            policy.apply(request)
            milliseconds.append(1000 * (time.perf_counter() - start))
        print("Apply, {}: median {:.2f} ms, p99 {:.2f} ms".format(name, *np.quantile(milliseconds, [0.5, 0.99])))


def load_questions(source: str) -> list[Question]:
    from thinkworth.runner.auth.roles import OPERATOR, use_actor
    from thinkworth.runner.importing.questions import preview_questions
    from thinkworth.runner.service.reply_import import open_temporary_workspace

    if Path(source).is_file():
        return preview_questions(Path(source).read_bytes(), source).questions
    with use_actor(OPERATOR), open_temporary_workspace() as workspace:
        return list(workspace.sets.load_questions(workspace.sets.find_set(source).id))


def measure_live(url: str, path: Path, source: str, limit: int | None, job_count: int, fields: dict[str, Any]) -> None:
    """Send the questions that the policy was not fitted on. `fields` should hold the fitted run's sampling."""
    from openai import OpenAI

    policy, client = load_policy(path), OpenAI(base_url=f"{url.removesuffix('/v1')}/v1", api_key="none", timeout=3600)
    settings = {"model": "default", "max_tokens": policy.measured_on["max_tokens"], "extra_body": fields}
    requests = [settings | {"messages": build_messages(question)} for question in load_questions(source)]
    fitted_hashes = set(policy.document["question_hashes"])
    requests = [body for body in requests if hash_text(policy.extractor.get_user_text(body)) not in fitted_hashes][
        :limit
    ]
    if not requests:
        sys.exit(f"The policy was fitted on every question of {source}. Give other questions.")

    def count_tokens(request: dict[str, Any]) -> int:
        return int(client.chat.completions.create(**policy.apply(request)).usage.completion_tokens)

    with ThreadPoolExecutor(job_count) as executor:
        mean = np.mean(list(executor.map(count_tokens, requests)))
    interval = predict_tokens(TokenStatistics(**policy.document["token_statistics"]), len(requests))
    print(f"{len(requests)} fresh requests, routed to {dict(Counter(map(policy.choose, requests)))}")
    print(f"Tokens per request: {mean:.0f}; predicted {interval.value:.0f} ({interval.low:.0f} to {interval.high:.0f})")
    print("Within the interval" if interval.low <= mean <= interval.high else "OUTSIDE the interval")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, count in (("splits", 10), ("shuffles", 100)):
        (command := commands.add_parser(name)).add_argument("--count", type=int, default=count)
        command.add_argument("--seed", type=int, default=0)
    commands.add_parser("speed")
    live = commands.add_parser("live")
    for name in ("url", "policy", "questions"):
        live.add_argument(name)
    live.add_argument("--limit", type=int)
    live.add_argument("--jobs", type=int, default=4)
    live.add_argument("--fields", type=json.loads, default={}, help='such as {"temperature": 0.6, "top_p": 0.95}')
    match (arguments := parser.parse_args()).command:
        case "splits":
            measure_splits(arguments.count, arguments.seed)
        case "shuffles":
            measure_shuffles(arguments.count, arguments.seed)
        case "speed":
            measure_speed()
        case "live":
            path = Path(arguments.policy)
            measure_live(arguments.url, path, arguments.questions, arguments.limit, arguments.jobs, arguments.fields)


if __name__ == "__main__":
    main()
