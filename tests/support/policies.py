"""Questions on which only sums need thinking, and a policy that is fitted on them."""

import random
from functools import cache

import numpy as np
from support.analysis_inputs import build_input

from thinkworth.runner.policy.features import FeatureExtractor
from thinkworth.runner.policy.fitting import FitInput, fit_policy
from thinkworth.runner.policy.models import FitOptions
from thinkworth.runner.policy.outcomes import RouteOutcomes
from thinkworth.runner.policy.router import Route
from thinkworth.runner.questions.prompt import ANSWER_INSTRUCTIONS
from thinkworth.runner.verdict.statistics.answer_matrix import AnswerMatrix

SUMS = ("Calculate the total of {} and {} parts.", "请计算{}加{}的总和。", "Hãy tính tổng của {} và {}.")
LOOKUPS = ("Who signed order {} in room {}?", "谁在{}号房间签了{}号订单？", "Ai đã ký đơn {} ở phòng {}?")
ROUTES = [Route(mode, mode, {"chat_template_kwargs": {"enable_thinking": mode == "on"}}) for mode in ("off", "on")]


def make_request(text, **fields):
    return {"messages": [{"role": "user", "content": text}], **fields}


def make_texts(count):
    """Return distinct texts in three languages. Those at even indexes are sums."""
    return [(LOOKUPS if index % 2 else SUMS)[index % 3].format(index, index % 17) for index in range(count)]


def build_outcomes(codes, tokens, **kwargs):
    costs = {name: {"completion_tokens": np.asarray(tokens[name], float)} for name in codes}
    return RouteOutcomes(AnswerMatrix(build_input(codes, costs=costs, **kwargs)), list(codes))


def fit_texts(texts, codes, max_loss=0.05, routes=ROUTES, tokens=None, **kwargs):
    generator = random.Random(0)
    tokens = tokens or {"off": 10, "on": [generator.randint(200, 400) for _ in texts]}
    extractor = FeatureExtractor(list(ANSWER_INSTRUCTIONS.values()))
    inputs = FitInput(routes, build_outcomes(codes, tokens, **kwargs), list(map(make_request, texts)), extractor)
    return fit_policy(inputs, FitOptions(max_loss=max_loss))


@cache
def fit_example():
    return fit_texts(make_texts(120), {"off": "-+" * 60, "on": "+" * 120})


def make_reply_rows(count, names=("off", "on")):
    return [
        {"id": index, "configuration": name, "question": text, "grade": bool(position or index % 2)}
        | {"completion_tokens": 10 + position * (200 + index)}
        for index, text in enumerate(make_texts(count))
        for position, name in enumerate(names)
    ]
