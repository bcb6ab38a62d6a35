"""Load a policy and apply it to chat requests, with the standard library alone."""

import json
import math
import os
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from thinkworth.runner.policy.errors import PolicyError
from thinkworth.runner.policy.features import STRUCTURE_VALUE, FeatureExtractor, Request, hash_text
from thinkworth.runner.policy.schema import MAX_FILE_SIZE, create_damage_error, validate_document
from thinkworth.runner.policy.switch import TEMPLATE_ARGUMENTS, replace_thinking_fields, set_directive

POLICY_MODE = "policy"  # the thinking mode of a configuration that applies a policy
MAX_LOG_TOKENS = 20.0


class Route(NamedTuple):
    configuration: str  # the name of the measured configuration
    thinking: str  # "off", "on", a budget in digits, or an effort level
    fields: dict[str, Any]  # the thinking fields that the configuration sent


class Policy:
    """Chooses a thinking mode for each chat request. It is immutable, so threads can share it."""

    def __init__(self, document: dict[str, Any], source: str = "The policy") -> None:
        validate_document(document, source)
        self.document = document
        self.routes = [Route(*(route[name] for name in Route._fields)) for route in document["routes"]]
        self.measured_on: dict[str, Any] = document["measured_on"]  # the model, the template and their hashes
        self.extractor = FeatureExtractor(document["ignored_suffixes"], document["skips_passage"])
        self._term_indexes = {term: index for index, term in enumerate(document["terms"])}

    def apply(self, request: Request, *, extra_body: bool = False) -> dict[str, Any]:
        """Return a copy of `request` with the thinking fields of its route. The copy shares the unchanged values.

        With `extra_body`, or if `request` has that key, the fields go there, as the OpenAI client and LiteLLM require.
        """
        route = self.select_route(request)
        messages = [set_directive(message, route.thinking) for message in request["messages"]]
        if not (extra_body or "extra_body" in request):
            return replace_thinking_fields(request, route.fields) | {"messages": messages}
        extra_fields = request["extra_body"] if isinstance(request.get("extra_body"), Mapping) else {}
        body = replace_thinking_fields(request, {})
        # LiteLLM lets top-level template arguments replace those in extra_body, which would discard the route's.
        if isinstance(arguments := body.pop(TEMPLATE_ARGUMENTS, None), Mapping):
            extra_arguments = extra_fields.get(TEMPLATE_ARGUMENTS)
            arguments = {**arguments, **(extra_arguments if isinstance(extra_arguments, Mapping) else {})}
            extra_fields = {**extra_fields, TEMPLATE_ARGUMENTS: arguments}
        return body | {"messages": messages, "extra_body": replace_thinking_fields(extra_fields, route.fields)}

    def choose(self, request: Request) -> str:
        """Return the name of the measured configuration that `request` is routed to."""
        return self.select_route(request).configuration

    def select_route(self, request: Request) -> Route:
        """Return the route with the highest predicted accuracy, net of the price of its predicted tokens."""
        utilities = self.compute_utilities(request)
        index: int = utilities.index(max(utilities)) if utilities else self.document["default_route"]
        return self.routes[index]

    def compute_utilities(self, request: Request) -> list[float] | None:
        """Return each route's utility, or None if too few of the request's terms occurred in the fitted questions."""
        features, term_indexes = self.extractor.extract_features(request), self._term_indexes
        text_indexes = [term_indexes[term] for term in features.text_terms if term in term_indexes]
        if len(text_indexes) <= self.document["min_coverage"] * len(features.text_terms):
            return None
        structure_indexes = [term_indexes[term] for term in features.structure_terms if term in term_indexes]

        def predict_value(weights: list[float]) -> float:
            text_sum = features.text_value * sum(map(weights.__getitem__, text_indexes))
            return weights[-1] + text_sum + STRUCTURE_VALUE * sum(map(weights.__getitem__, structure_indexes))

        gains, costs = (map(predict_value, self.document[name]) for name in ("gain_weights", "cost_weights"))
        price = self.document["token_price"]
        return [gain - price * math.exp(min(cost, MAX_LOG_TOKENS)) for gain, cost in zip(gains, costs, strict=True)]

    def to_json(self) -> str:
        """Return the policy file's text, with one line per top-level field."""
        lines = (
            f"{json.dumps(name)}: {json.dumps(value, ensure_ascii=False, separators=(',', ':'))}"
            for name, value in self.document.items()
        )
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @cached_property
    def digest(self) -> str:
        return f"{hash_text(self.to_json()):08x}"


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Read a policy file. Raise PolicyError if it is unreadable, damaged, too large or from a newer release."""
    try:
        with Path(path).open("rb") as stream:
            data = stream.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise PolicyError(f"Cannot read {path}: {error.strerror}. Check the policy's path.") from error
    return _decode_policy(data, str(path))


@lru_cache(maxsize=8)
def parse_policy(data: str | bytes, source: str = "The policy") -> Policy:
    """Parse a policy file's contents. It is cached, since a run applies its policy to every request."""
    return _decode_policy(data, source)


def _decode_policy(data: str | bytes, source: str) -> Policy:
    if len(data) > MAX_FILE_SIZE:
        raise PolicyError(f"{source} is over {MAX_FILE_SIZE:,} bytes, which no policy is. Check that it is a policy.")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise create_damage_error(source, f"it is not valid JSON ({error})") from None
    return Policy(document, source)
