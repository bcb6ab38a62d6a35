"""Grade a run's cases: from the cache where possible, and otherwise with requests to the judge."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from time import monotonic

from thinkworth.runner.errors import UserError
from thinkworth.runner.formatting import format_count
from thinkworth.runner.judging import requests
from thinkworth.runner.judging.injection import addresses_grader
from thinkworth.runner.llama.client.connection import Connection
from thinkworth.runner.llama.client.endpoint import RequestBody
from thinkworth.runner.llama.client.stream import RequestFailedError
from thinkworth.runner.llama.client.truncation import detect_truncation
from thinkworth.runner.llama.progress import POLL_SECONDS
from thinkworth.runner.questions.prompt import build_messages
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.protocol import JUDGING_STEP, Assignment, JudgeCase, JudgeUpdate, Judgment
from thinkworth.runner.worker.endpoints.endpoint import Endpoint
from thinkworth.runner.worker.endpoints.retrying_client import RetryingClient
from thinkworth.runner.worker.judging.judge import Judge, prepare_judge
from thinkworth.runner.worker.result_uploader import ResultUploader

UPLOAD_INTERVAL_SECONDS = 2
MAX_INITIAL_FAILURES = 8  # failed requests after which a judge that has completed none is abandoned
# These reasons for leaving a case in review follow a count in the summary.
_ADDRESSES_GRADER, _TOO_LONG = "with text that addresses the grader", "too long for the judge's context"
_NO_VERDICT, _FAILED = "with no valid verdict", "whose request failed"
_TOO_LONG_PATTERN = re.compile(r"context|truncated", re.IGNORECASE)


class Grader:
    """Grades the cases that are open when `grade_cases` is called, so that calling it again resumes the work."""

    def __init__(self, assignment: Assignment, uploader: ResultUploader) -> None:
        self.verdict_count = 0  # verdicts received over all attempts
        self._assignment, self._uploader = assignment, uploader

    def grade_cases(self) -> None:
        assert self._assignment.judge
        judge = prepare_judge(self._assignment.judge, self._assignment.server_keys, self._uploader.report_progress)
        attempt = _Attempt(self._assignment, self._uploader, judge)
        try:
            attempt.grade_cases(self._uploader.list_judge_cases(judge.name))
        finally:
            self.verdict_count += attempt.verdict_count
            self._uploader.save_judgments(attempt.take_update())


class _Attempt:
    """One pass over the open cases, with at most one server start."""

    def __init__(self, assignment: Assignment, uploader: ResultUploader, judge: Judge) -> None:
        self.verdict_count = 0
        self._assignment, self._uploader, self._judge = assignment, uploader, judge
        self._verdicts: dict[str, bool] = {}  # by request hash
        self._update, self._skip_counts = JudgeUpdate(), Counter[str]()
        self._failures: list[RequestFailedError] = []
        self._case_count = self._resolved_count = self._completion_count = 0

    def grade_cases(self, cases: list[JudgeCase]) -> None:
        self._case_count = len(cases)
        if not (open_cases := self._resolve_without_requests(cases)):
            return
        # A question's requests share a prefix. Sent in sequence, they reuse one slot's prompt cache.
        batches = [list(batch) for _, batch in groupby(open_cases, lambda case: case.answers[0].question)]
        prompt_sizes = [max(map(self._count_prompt_bytes, batch)) for batch in batches]
        fields = self._judge.request_fields
        with self._judge.open_endpoint(self._assignment.run_id, prompt_sizes) as endpoint:
            asyncio.run(self._send_batches(endpoint, fields, batches))
        self._require_working_judge(1)

    def take_update(self) -> JudgeUpdate:
        """Return the results since the previous call."""
        update, self._update = self._update, JudgeUpdate()
        if self._skip_counts:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in self._skip_counts.items())
            update.message = f"Not graded: {reasons}. {self._failures[0] if self._failures else ''}".strip()
        return update

    def _get_question(self, case: JudgeCase) -> Question:
        """Return the case's question, with the run's system prompt unless that would identify a configuration."""
        question = self._assignment.questions[case.answers[0].question]
        system, *other_systems = {configuration.system for configuration in self._assignment.spec.configurations}
        if not system or other_systems:
            return question
        return question.model_copy(update={"system": build_messages(question, system)[0]["content"]})

    def _build_requests(self, case: JudgeCase) -> list[RequestBody]:
        """Build the requests on demand, since each has a copy of the question's context."""
        question = self._get_question(case)
        if len(case.replies) == 1:
            return [requests.build_grading_request(question, case.replies[0])]
        return [requests.build_preference_request(question, *order) for order in (case.replies, case.replies[::-1])]

    def _count_prompt_bytes(self, case: JudgeCase) -> int:
        return sum(len(message["content"].encode()) for message in self._build_requests(case)[0]["messages"])

    def _resolve_without_requests(self, cases: list[JudgeCase]) -> list[JudgeCase]:
        """Record the cases that need no request, and return the others."""
        hashed_cases = []
        for case in cases:
            self._uploader.sleep_unless_stopped(0)
            if len(set(case.replies)) < len(case.replies):
                self._record_judgment(Judgment(answers=case.answers, result="tie"))
            elif any(addresses_grader(self._get_question(case), reply) for reply in case.replies):
                self._skip_case(case, _ADDRESSES_GRADER)
            else:
                hashed_cases.append((case, list(map(self._judge.hash_request, self._build_requests(case)))))
        if hashed_cases and (self._assignment.is_judge_job or not self._assignment.spec.fresh):
            self._verdicts = self._uploader.find_cached_verdicts([key for _, keys in hashed_cases for key in keys])
        open_cases = []
        for case, request_hashes in hashed_cases:
            if all(request_hash in self._verdicts for request_hash in request_hashes):
                self._record_verdicts(case, request_hashes)
            else:
                open_cases.append(case)
        return open_cases

    async def _send_batches(self, endpoint: Endpoint, fields: RequestBody, batches: list[list[JudgeCase]]) -> None:
        async def run_slot(queue: Iterator[list[JudgeCase]]) -> None:
            for batch in queue:
                for case in batch:
                    await self._grade_case(case, client, endpoint, fields)
                    self._require_working_judge(MAX_INITIAL_FAILURES)

        async with Connection(endpoint.server) as connection:
            client, queue = RetryingClient(connection, endpoint, lambda: None), iter(batches)
            tasks = {asyncio.create_task(run_slot(queue)) for _ in range(min(endpoint.slots, len(batches)))}
            try:
                await self._monitor_tasks(tasks)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _monitor_tasks(self, tasks: set[asyncio.Task[None]]) -> None:
        """Report progress and upload results until `tasks` end. Raise on their first error, or on cancellation."""
        next_upload_time = monotonic()
        while tasks:
            detail = f"{self._resolved_count:,} of {self._case_count:,}"
            self._uploader.report_progress(JUDGING_STEP, self._resolved_count / self._case_count, detail=detail)
            if self._update.judgments and monotonic() >= next_upload_time:
                await asyncio.to_thread(self._uploader.save_judgments, self.take_update())
                next_upload_time = monotonic() + UPLOAD_INTERVAL_SECONDS
            done_tasks, tasks = await asyncio.wait(tasks, timeout=POLL_SECONDS, return_when=asyncio.FIRST_EXCEPTION)
            for task in done_tasks:
                task.result()

    async def _grade_case(
        self, case: JudgeCase, client: RetryingClient, endpoint: Endpoint, fields: RequestBody
    ) -> None:
        bodies = self._build_requests(case)
        request_hashes = list(map(self._judge.hash_request, bodies))
        for body, request_hash in zip(bodies, request_hashes, strict=True):
            if request_hash in self._verdicts:
                continue
            completion, failure, *_ = await client.send_request(body | fields)
            if not failure and not endpoint.is_llama_server:
                kind = endpoint.properties.kind
                failure = await asyncio.to_thread(detect_truncation, endpoint.server, kind, body, completion)
            if failure and failure.is_permanent and _TOO_LONG_PATTERN.search(str(failure)):
                return self._skip_case(case, _TOO_LONG)
            if failure:
                self._failures.append(failure)
                return self._skip_case(case, _FAILED)
            self._completion_count += 1
            verdict = requests.parse_verdict(body, completion.content) if completion.finish_reason == "stop" else None
            if verdict is None:
                return self._skip_case(case, _NO_VERDICT)
            self._verdicts[request_hash] = self._update.verdicts[request_hash] = verdict
            self.verdict_count += 1
        return self._record_verdicts(case, request_hashes)

    def _require_working_judge(self, min_failures: int) -> None:
        if len(self._failures) >= min_failures and not self._completion_count:
            count_text, cause = format_count(len(self._failures), "request"), str(self._failures[0]).rstrip(".")
            raise UserError(f"The judge failed {count_text} and completed none: {cause}. Check its server, then retry.")

    def _record_verdicts(self, case: JudgeCase, request_hashes: Sequence[str]) -> None:
        verdicts = [self._verdicts[request_hash] for request_hash in request_hashes]
        if len(verdicts) == 1:
            self._record_judgment(Judgment(answers=case.answers, result="correct" if verdicts[0] else "wrong"))
        else:
            self._record_judgment(Judgment(answers=case.answers, result=requests.combine_orders(*verdicts)))

    def _skip_case(self, case: JudgeCase, reason: str) -> None:
        item_count = len(case.answers) if len(case.replies) == 1 else 1
        self._skip_counts[reason] += item_count
        self._update.unclear += item_count
        self._resolved_count += 1

    def _record_judgment(self, judgment: Judgment) -> None:
        self._update.judgments.append(judgment)
        self._resolved_count += 1
