"""Loading a policy file, and applying it to requests."""

import copy
import json
import random
import subprocess
import sys
import unicodedata
from types import SimpleNamespace

import numpy as np
import pytest
from support.policies import LOOKUPS, SUMS, fit_example, make_request, make_texts

from thinkworth.runner.policy.errors import PolicyError
from thinkworth.runner.policy.features import FeatureExtractor
from thinkworth.runner.policy.regression import build_feature_matrix
from thinkworth.runner.policy.router import Policy, load_policy, parse_policy
from thinkworth.runner.policy.schema import MAX_FILE_SIZE
from thinkworth.runner.questions.prompt import ANSWER_INSTRUCTIONS

SUM, LOOKUP = SUMS[0].format(31, 4), LOOKUPS[0].format(31, 4)
NESTED_VALUE = '{"key":' * 900 + "1" + "}" * 900  # it parses, but is too deep to copy


@pytest.fixture
def policy():
    return parse_policy(Policy(fit_example().policy).to_json())


@pytest.mark.parametrize("language", range(3))
def test_route_ignores_unicode_form_and_answer_instruction(policy, language):
    for texts, expected in ((SUMS, "on"), (LOOKUPS, "off")):
        text = texts[language].format(12, 7)
        variants = [
            text,
            unicodedata.normalize("NFD", text),
            f"{text}\n\n{[*ANSWER_INSTRUCTIONS.values()][language]}\n",
        ]
        utilities = [policy.compute_utilities(make_request(variant)) for variant in variants]
        assert utilities == [utilities[0]] * 3
        assert policy.choose(make_request(text)) == expected


def test_features_are_equal_with_and_without_passage():
    extract_features = FeatureExtractor(["Be brief."], skips_passage=True).extract_features
    for question in ("Which one?", "Which one?\n\nA. Red\nB. Blue"):
        with_passage = make_request(f"{'A long passage. ' * 900}\n\nIts end.\n\n{question}\n\nBe brief.")
        assert extract_features(with_passage) == extract_features(make_request(question))
        assert "which one" in extract_features(with_passage).text_terms


def test_utilities_equal_those_of_fitted_feature_matrix(policy):
    generator, document = random.Random(0), policy.document
    words = [*" ".join(make_texts(6)).split(), "\n\n", "\ud800", "ﷺ", "İ", "🙂", "#tools", "٣", "x" * 70]
    texts = [" ".join(generator.choices(words, k=generator.choice([3, 10, 60, 900]))) for _ in range(60)]
    requests = [make_request(text, tools=generator.choice([[], [{}]])) for text in texts]
    matrix, coverage = build_feature_matrix(list(map(policy.extractor.extract_features, requests)), document["terms"])
    rows = np.column_stack([matrix.toarray(), np.ones(len(texts))])
    gains, costs = (rows @ np.array(document[name]).T for name in ("gain_weights", "cost_weights"))
    is_covered = coverage > document["min_coverage"]
    assert 0 < is_covered.sum() < len(texts)
    for request, expected, has_utilities in zip(
        requests, gains - document["token_price"] * np.exp(costs), is_covered, strict=True
    ):
        assert policy.compute_utilities(request) == (pytest.approx(expected, abs=1e-12) if has_utilities else None)


def test_apply_replaces_only_thinking_fields_and_leaves_request_unchanged(policy):
    request = make_request(LOOKUP, temperature=0.2, thinking_budget_tokens=64, reasoning_effort="high")
    request["chat_template_kwargs"] = {"enable_thinking": True, "date": "today"}
    request["messages"].insert(0, {"role": "system", "content": "See a/think. /think"})
    original = copy.deepcopy(request)
    assert policy.apply(request) == {
        "messages": [{"role": "system", "content": "See a/think. /no_think"}, request["messages"][1]],
        "temperature": 0.2,
        "chat_template_kwargs": {"enable_thinking": False, "date": "today"},
    }
    assert request == original
    policy.apply(make_request(SUM))["chat_template_kwargs"].clear()
    extra_body = policy.apply(make_request(SUM, extra_body={"top_k": 5, "thinking_budget_tokens": 1}))["extra_body"]
    assert extra_body == {"top_k": 5, "chat_template_kwargs": {"enable_thinking": True}}


def test_extra_body_receives_top_level_template_arguments(policy):
    request = make_request(LOOKUP, chat_template_kwargs={"enable_thinking": True, "date": "today"})
    request["extra_body"] = {"chat_template_kwargs": {"name": "Ada"}}
    original = copy.deepcopy(request)
    arguments = {"enable_thinking": False, "date": "today", "name": "Ada"}
    assert policy.apply(request) == {"messages": request["messages"], "extra_body": {"chat_template_kwargs": arguments}}
    assert request == original


def test_apply_reads_last_user_turn_of_any_chat_request(policy):
    parts = [{"type": "image_url", "image_url": {"url": "data:"}}, {"type": "text", "text": LOOKUP}]
    messages = [{"role": "user", "content": SUM}, {"role": "user", "content": parts}]
    messages += [SimpleNamespace(role="assistant", content=None), {"role": "tool", "content": SUM}]
    assert policy.choose({"messages": messages}) == "off"
    assert policy.apply({"messages": messages})["messages"] == messages
    for unfamiliar_content in (None, "", parts[:1], "Сколько стоит билет " * 100_000):
        assert policy.choose(make_request(unfamiliar_content)) == "on"
    for request in ({"prompt": SUM}, {"messages": []}, SUM):
        with pytest.raises(PolicyError, match="must be a chat request"):
            policy.apply(request)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "is damaged: it is not valid JSON"),
        (lambda text: "[" * 500_000, "is damaged"),
        (lambda text: text + " " * MAX_FILE_SIZE, "is over 4,000,000 bytes"),
        (lambda text: "[]", "is not a Thinkworth policy"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "has policy format 2.*Upgrade"),
        (lambda text: text.replace('"gain_weights": [[', '"gain_weights": [[1,'), "is damaged: gain_weights"),
        (lambda text: text.replace('"fields":{', '"fields":{"api_base":"x",'), "is damaged: routes"),
        (lambda text: text.replace('"fields":{', f'"fields":{{"think":{NESTED_VALUE},'), "is damaged: routes"),
        (lambda text: text.replace('"fields":{', '"fields":{"think":NaN,'), "is damaged: routes"),
    ],
)
def test_unusable_file_raises_error_with_cause(policy, tmp_path, change, message):
    (path := tmp_path / "policy.json").write_text(change(policy.to_json()))
    with pytest.raises(PolicyError, match=f"policy.json {message}"):
        load_policy(path)


def test_invalid_value_of_any_required_field_raises_policy_error(policy):
    for name in policy.document.keys() - {"max_loss", "token_statistics"}:
        for value in (None, float("nan"), "text", [[None]], {"key": []}):
            with pytest.raises(PolicyError):
                parse_policy(json.dumps(policy.document | {name: value}))


def test_loading_and_applying_import_no_library(policy, tmp_path):
    (path := tmp_path / "policy.json").write_text(policy.to_json(), "utf-8-sig")
    script = f"""import sys
initial_modules = set(sys.modules)
from thinkworth import load_policy
load_policy(sys.argv[1]).apply({make_request(SUM)!r})
print({{name.partition(".")[0] for name in sys.modules.keys() - initial_modules}} - sys.stdlib_module_names)"""
    assert subprocess.check_output([sys.executable, "-P", "-c", script, path], text=True) == "{'thinkworth'}\n"
