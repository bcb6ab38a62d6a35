"""Compare branches with llama-server's own budget replies: token by token when greedy, or on average when sampled.

python benchmarks/branching.py [--parts greedy,sampled] [--workload QUESTIONS:MAX_TOKENS] [--budgets 32,128]
"""

import argparse
import asyncio
import statistics
from collections import Counter
from dataclasses import replace
from pathlib import Path

import peer_comparison

# isort: split
from support.helpers import ignore_progress

from thinkworth.db.tables import PlanEntry
from thinkworth.runner.llama.client.connection import Connection
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.llama.installation.binary import find_binary
from thinkworth.runner.llama.models.resolver import fetch_model
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.spec import Configuration
from thinkworth.runner.worker.branching.branch_answers import join_completion
from thinkworth.runner.worker.branching.probe import probe_format
from thinkworth.runner.worker.branching.trace import load_trace
from thinkworth.runner.worker.jobs.answer_records import create_unscored_answer
from thinkworth.runner.worker.jobs.job import Arm, Job

QUESTIONS = [
    ("en", "What is 17 times 23?"),
    ("zh", "鸡兔同笼，共八头，二十二足，兔几只？"),
    ("vi", "Một tuần rưỡi có bao nhiêu giờ?"),
    ("en", "Is 221 prime?"),
    ("zh", "“饕餮”两个字共有几画？"),
    ("vi", "Chữ “nghiêng” có mấy chữ cái?"),
    ("en", "How many days are in 3 leap years?"),
    ("zh", "三斤橘子十八元，五斤多少元？"),
    ("vi", "Ba quyển vở giá 27 nghìn, bảy quyển giá bao nhiêu?"),
    ("en", "Which is larger, 9.11 or 9.9?"),
]
GREEDY_BUDGETS = (24, 17, 11, 6, 3)
ANSWER_TOKENS = 3  # generated after the forced tokens, to compare the split into thinking and answer


def create_job(text: str, template: str, budget: int | None, max_tokens: int) -> Job:
    configuration = Configuration(name="-", thinking="on" if budget is None else str(budget), max_tokens=max_tokens)
    request = {"temperature": 0, "max_tokens": max_tokens, "chat_template_kwargs": {"enable_thinking": True}}
    if budget is not None:
        request |= {"thinking_budget_tokens": budget, "reasoning_budget_message": configuration.budget_message}
    arm = Arm(0, configuration, ConfigurationMetadata(template_text=template, template_hash="", request=request))
    return Job(0, arm, PlanEntry(0, 0, 0), Question(id="-", question=text, answers=("-",)), 0, 0, [text])


async def compare_greedy_replies(url: str, directory: Path, questions: list[tuple[str, str]]) -> None:
    template, counts = Server(url).fetch_properties().chat_template, Counter[str]()
    async with Connection(Server(url)) as connection:
        thinking_format = await probe_format(connection, create_job(questions[0][1], template, 1, 64), directory)
        if thinking_format is None:
            raise SystemExit("The probe could not reproduce the server's budget reply, so a run would not branch.")
        for language, text in questions:
            leader = create_job(text, template, None, max(GREEDY_BUDGETS) + 6)
            # Both sides then evaluate only the last prompt token, so that their rounding is the same.
            await connection.stream_completion(leader.body | {"max_tokens": 1})
            answer = create_unscored_answer(leader, await connection.stream_completion(leader.body))
            await connection.run_slot_action(0, "save", "trace.slot")
            leader = replace(leader, thinking_format=thinking_format)
            trace = await load_trace(connection, leader, answer, directory / "trace.slot")
            text_trace = await load_trace(connection, leader, answer, None)
            counts["retokenized"] += bool(
                trace and text_trace and text_trace.tokens[: len(trace.tokens)] == trace.tokens
            )
            for budget in GREEDY_BUDGETS:
                branch = trace and await trace.create_branch(connection, create_job(text, template, budget, 1024))
                if not branch or not branch.prefix_tokens:
                    print(f"  {language} budget {budget:>2}: not branched", flush=True)
                    continue
                # The cap follows the prefix, which exceeds the budget where a character spans several tokens.
                job = create_job(text, template, budget, len(branch.prefix_tokens) + ANSWER_TOKENS)
                branch = replace(branch, job=job)
                reply = join_completion(branch, await connection.stream_completion(branch.build_body()))
                response = await connection.fetch_completion(job.body | {"verbose": True, "return_tokens": True})
                message, tokens = response["choices"][0]["message"], response["__verbose"]["tokens"]
                has_same_prefix = tokens[: len(branch.prefix_tokens)] == branch.prefix_tokens
                expected_reply = message.get("reasoning_content", ""), message["content"], len(tokens)
                has_same_reply = (reply.reasoning, reply.content, reply.completion_tokens) == expected_reply
                counts.update(prefix=int(has_same_prefix), reply=int(has_same_reply))
                outcome = f"same prefix {has_same_prefix}, same reply {has_same_reply}"
                print(
                    f"  {language} budget {budget:>2}: {outcome}, {reply.timings['prompt_n']} tokens read", flush=True
                )
                if not has_same_reply:
                    print(f"    branch {(reply.reasoning, reply.content)!r}\n    server {expected_reply!r}")
    reply_count = len(questions) * len(GREEDY_BUDGETS)
    print(f"Prefix and forced tokens are equal in {counts['prefix']} of {reply_count} replies")
    print(f"Thinking, first answer tokens and token count are equal in {counts['reply']} of {reply_count}")
    print(f"The stored text gives the generated tokens in {counts['retokenized']} of {len(questions)} traces")


def compare_sampled_replies(options: list[object], budgets: list[str]) -> None:
    """Run each budget alone with another seed, so that its replies are independent of the branches."""
    branched_arms = peer_comparison.run_modes(["on", *budgets], options)[1]
    for budget in budgets:
        separate_replies = peer_comparison.run_modes([budget], [*options, "--seed", 1])[1][budget]
        for field in ("is_correct", "token_count"):
            branched, separate = (
                [float(getattr(reply, field)) for reply in arm] for arm in (branched_arms[budget], separate_replies)
            )
            differences = [left - right for left, right in zip(branched, separate, strict=True)]
            standard_error = statistics.stdev(differences) / len(differences) ** 0.5
            print(
                f"  budget {budget}, mean {field}: branched {statistics.mean(branched):.2f}, separate "
                f"{statistics.mean(separate):.2f}, standard error of the difference {standard_error:.2f}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", default="greedy")
    parser.add_argument("--model", default="smollm3-3b")
    parser.add_argument("--template", type=Path, help="A template file, instead of the model's own")
    parser.add_argument("--limit", type=int, default=len(QUESTIONS), help="The number of greedy questions")
    parser.add_argument("--workload", default="suite:12:en:1:256", help="The sampled questions, and max_tokens")
    parser.add_argument("--budgets", default="32,128", help="The sampled budgets")
    args = parser.parse_args()
    if "greedy" in args.parts:
        with peer_comparison.create_temp_directory() as directory:
            command = [find_binary(ignore_progress).path, "-m", fetch_model(args.model, ignore_progress)]
            command += ["--host", "127.0.0.1", "-np", 1, "-c", 1024, "-fa", "off", "--cache-ram", 0]
            command += [
                "--slot-save-path",
                directory,
                *(["--chat-template-file", args.template] if args.template else []),
            ]
            with peer_comparison.run_server(command, directory / "log", is_tuned=True) as url:
                asyncio.run(compare_greedy_replies(url, directory, QUESTIONS[: args.limit]))
    if "sampled" in args.parts:
        source, max_tokens = peer_comparison.parse_workload(args.workload)
        options = ["--model", args.model, "--questions", source, "--max-tokens", max_tokens]
        options += ["--template", args.template.absolute()] if args.template else []
        compare_sampled_replies(options, args.budgets.split(","))


if __name__ == "__main__":
    main()
