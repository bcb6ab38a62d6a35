"""Time isolated requests, to estimate single-user latency for a batched run."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from time import monotonic

from thinkworth.runner.llama.client.dialects import build_timing_probe
from thinkworth.runner.llama.client.endpoint import RequestBody
from thinkworth.runner.questions.prompt import get_message_text
from thinkworth.runner.runs.metadata import LatencyProfile
from thinkworth.runner.worker.branching.trace import select_sampling_fields
from thinkworth.runner.worker.jobs.job import Job
from thinkworth.runner.worker.scheduling import contention
from thinkworth.runner.worker.scheduling.slot_scheduler import SlotScheduler
from thinkworth.runner.worker.timing.samples import TimingSample, parse_sample, summarize_samples

SAMPLE_TOKENS = 25  # the first token plus three blocks of STEPS_PER_BLOCK
MIN_SAMPLES, MAX_SAMPLES = 2, 24
MAX_SAMPLING_SECONDS = 30  # time limit for reaching TARGET_ERROR, excluding the first sample
TARGET_ERROR = 0.07
LONG_PROMPT_MS = 2000  # above this prompt time, one uncontended sample is sufficient
MAX_DRIFT = 0.15  # maximum relative difference between the samples before and after the batch
MIN_EXTRA_DEPTH = 256  # tokens past the first sample's depth before a deep sample is needed
MAX_EXTRA_DEPTH = 2048  # tokens added to the prompt; greater depths are extrapolated linearly
FILLER = " the"  # one token in every tokenizer


def select_calibration_jobs(jobs: Sequence[Job]) -> list[Job]:
    """Select a job of median prompt length, and two fallbacks in case the server rejects its length or mode."""
    candidates = sorted((job for job in jobs[:64] if job.arm is jobs[0].arm), key=lambda job: job.prompt_chars)
    return [candidates[len(candidates) // 2], min(jobs, key=lambda job: job.prompt_chars), jobs[-1]] if jobs else []


async def measure_latency(scheduler: SlotScheduler, jobs: Sequence[Job], timeout: float = 0) -> LatencyProfile | None:
    """Sample until the error is within TARGET_ERROR. Wait up to `timeout` seconds for contention to end."""
    start_time = monotonic()
    if jobs and not scheduler.endpoint.is_managed:  # warm up an idle server or unloaded weights
        await _record_sample(scheduler, jobs[0].body | {"messages": [{"role": "user", "content": "Hello"}]}, 2)
    for job in jobs:
        if first_sample := await _record_sample(scheduler, job.body, is_cold=True):
            if scheduler.prefix_cache:
                await scheduler.prefix_cache.save_slot(0, job)  # the run reuses the evaluated prompt
            profile = await _sample_latency(scheduler, job, first_sample, timeout)
            return profile.model_copy(update={"sampled_s": monotonic() - start_time})
    return None


async def _sample_latency(
    scheduler: SlotScheduler, job: Job, cold_sample: TimingSample, timeout: float
) -> LatencyProfile:
    samples, deadline, sampling_seconds = [cold_sample], monotonic() + timeout, 0.0
    for index in range(1, MAX_SAMPLES):
        valid_samples = [sample for sample in samples if not sample.is_contended]
        cold_samples = [sample for sample in valid_samples if sample.prompt_tokens]
        has_prompt_time = len(cold_samples) > 1 or any(
            sample.contention is not None and sample.prompt_ms > LONG_PROMPT_MS for sample in cold_samples
        )
        has_enough_samples = has_prompt_time and len(valid_samples) >= MIN_SAMPLES
        if has_enough_samples and (
            summarize_samples(samples).relative_error <= TARGET_ERROR or sampling_seconds > MAX_SAMPLING_SECONDS
        ):
            break
        if samples[-1].is_contended and not await _wait_until_uncontended(scheduler, job, deadline):
            break
        start_time = monotonic()
        # Vary the seed, since speculative decoding's acceptance rate depends on the text.
        is_cold = not has_prompt_time or cold_sample.prompt_ms <= LONG_PROMPT_MS
        if sample := await _record_sample(scheduler, job.body | {"seed": job.seed ^ index}, is_cold=is_cold):
            samples.append(sample)
        sampling_seconds += monotonic() - start_time
    return summarize_samples(samples)


async def confirm_latency(
    scheduler: SlotScheduler, jobs: Sequence[Job], profile: LatencyProfile | None, depth: float, timeout: float
) -> LatencyProfile | None:
    """After the batch, remeasure an unreliable `profile`, then measure the slowdown at `depth` tokens."""
    start_time, earlier_seconds = monotonic(), profile.sampled_s if profile else 0
    check_sample = await _record_warm_sample(scheduler, jobs[0]) if profile and profile.is_reliable else None
    # A faster sample now indicates unobserved contention during the first measurement.
    has_drifted = profile and check_sample and check_sample.token_ms < profile.token_ms * (1 - MAX_DRIFT)
    if not profile or not profile.is_reliable or has_drifted:
        # Prefer a reliable profile, then the faster one, since contention can only slow a sample.
        candidates = filter(None, [await measure_latency(scheduler, jobs, timeout), profile])
        profile = min(candidates, key=lambda candidate: (not candidate.is_reliable, candidate.token_ms), default=None)
    if profile is None:
        return None
    if profile.is_reliable and needs_deep_sample(profile, depth):
        profile = await _measure_slowdown(scheduler, jobs[0], profile, depth, check_sample, timeout)
    return profile.model_copy(update={"is_confirmed": True, "sampled_s": earlier_seconds + monotonic() - start_time})


def needs_deep_sample(profile: LatencyProfile, depth: float) -> bool:
    return not profile.slowdown_ms and depth - profile.depth >= MIN_EXTRA_DEPTH


async def _measure_slowdown(
    scheduler: SlotScheduler,
    job: Job,
    profile: LatencyProfile,
    depth: float,
    base_sample: TimingSample | None,
    timeout: float,
) -> LatencyProfile:
    """Measure how time per token grows with context, by comparing a sample at `depth` with `base_sample`."""
    deadline = monotonic() + timeout
    while base_sample := base_sample or await _record_warm_sample(scheduler, job):
        if base_sample.contention is None:  # infer unobservable contention from the slowdown against `profile`
            base_sample = replace(base_sample, contention=1 - profile.token_ms / base_sample.token_ms)
        deep_sample: TimingSample | None = base_sample
        if not base_sample.is_contended:
            deep_sample = await _record_sample(scheduler, await _prepare_deep_request(scheduler, job, profile, depth))
        if deep_sample is None:
            break
        if not deep_sample.is_contended:
            added_ms = max(0, deep_sample.token_ms / base_sample.token_ms - 1) * profile.token_ms
            slowdown_ms = added_ms / max(deep_sample.depth - base_sample.depth, MIN_EXTRA_DEPTH)
            return profile.model_copy(update={"slowdown_ms": slowdown_ms})
        if not await _wait_until_uncontended(scheduler, job, deadline):
            return profile.model_copy(update={"contention": deep_sample.contention})
        base_sample = None
    return profile


async def _prepare_deep_request(
    scheduler: SlotScheduler, job: Job, profile: LatencyProfile, depth: float
) -> RequestBody:
    """Return a request with a saved reply's context, which needs no evaluation, or else with filler up to `depth`."""
    tokens = await scheduler.prefix_cache.restore_deepest(0) if scheduler.prefix_cache else []
    del tokens[-SAMPLE_TOKENS:]  # the reply may have filled the slot
    if len(tokens) - profile.depth >= MIN_EXTRA_DEPTH:
        return select_sampling_fields(job.body) | {"prompt": tokens, "n_predict": SAMPLE_TOKENS}
    *earlier_turns, last_turn = job.body["messages"]
    filler = FILLER * min(int(depth - profile.depth), MAX_EXTRA_DEPTH)
    return job.body | {"messages": [*earlier_turns, last_turn | {"content": get_message_text(last_turn) + filler}]}


async def _wait_until_uncontended(scheduler: SlotScheduler, job: Job, deadline: float) -> bool:
    # Avoid slot 0, whose cached prompt the next sample uses.
    slot_fields = {"id_slot": scheduler.endpoint.slots - 1} if scheduler.prefix_cache else {}
    return await scheduler.wait_until_uncontended(job.body | slot_fields, deadline)


async def _record_warm_sample(scheduler: SlotScheduler, job: Job) -> TimingSample | None:
    if scheduler.prefix_cache:
        await scheduler.prefix_cache.warm_slot(0, job)
    return await _record_sample(scheduler, job.body)


async def _record_sample(
    scheduler: SlotScheduler, body: RequestBody, max_tokens: int | None = None, *, is_cold: bool = False
) -> TimingSample | None:
    probe = build_timing_probe(body, max_tokens or SAMPLE_TOKENS)
    probe |= {"id_slot": 0} if scheduler.prefix_cache else {}
    if scheduler.endpoint.is_llama_server:
        probe |= {"ignore_eos": True, "cache_prompt": not is_cold, "timings_per_token": True}
    elif is_cold:  # the cache cannot be disabled, so add a unique prefix
        head, *tail = body["messages"]
        probe["messages"] = [head | {"content": f"[{secrets.token_hex(4)}] {get_message_text(head)}"}, *tail]
    async with contention.measure_contention(scheduler.endpoint) as measurement:
        reply, failure, *_ = await scheduler.client.send_request(probe)
    with suppress(KeyError, TypeError):
        return None if failure else parse_sample(reply, measurement.share, is_cold=is_cold)
    return None
