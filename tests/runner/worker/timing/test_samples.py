import random

from thinkworth.runner.llama.client.stream import Completion
from thinkworth.runner.worker.timing.samples import parse_sample, summarize_samples


def build_reply(steps, **extra_timings):
    """Build a completion from the (milliseconds, accepted tokens) of each decoding step in `steps`."""
    reply, elapsed_ms, token_count = Completion(total_ms=0), 0, 1
    for step_ms, accepted_count in [(0, 0), *steps]:
        elapsed_ms += step_ms
        for _ in range(max(accepted_count, 1)):
            token_count += bool(accepted_count)
            timings = {"prompt_n": 100, "prompt_ms": 500, "predicted_n": token_count, "predicted_ms": elapsed_ms}
            reply.timing_history.append(timings | extra_timings)
    return reply


def estimate_profile(*replies):
    return summarize_samples([parse_sample(reply, 0, is_cold=True) for reply in replies])


def test_speculative_steps_yield_the_mean_time_per_token():
    assert estimate_profile(build_reply([(100, 4)] * 24, draft_n=96)).token_ms == 25


def test_interrupted_step_does_not_bias_estimate():
    profile = estimate_profile(build_reply([(70, 1)] * 10 + [(900, 1)] + [(70, 1)] * 13))
    assert (profile.token_ms, profile.relative_error, profile.sample_tokens) == (70, 0, 24)


def test_steady_light_contention_is_subtracted():
    sample = parse_sample(build_reply([(100, 1)] * 24), 0.2, is_cold=True)
    assert (sample.token_ms, sample.prompt_ms) == (80, 400)


def test_interval_covers_true_speed():
    generator, covered_count = random.Random(0), 0
    for _ in range(300):
        replies = [[(generator.gauss(100, 10), generator.randint(1, 4)) for _ in range(24)] for _ in range(2)]
        profile = estimate_profile(*(build_reply(steps, draft_n=1) for steps in replies))
        covered_count += abs(profile.token_ms - 40) <= profile.relative_error * profile.token_ms
    assert 0.9 <= covered_count / 300 < 1
