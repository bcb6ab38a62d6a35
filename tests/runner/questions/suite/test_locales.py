"""Expected answers are verified against the English text, so each translation must have the same placeholders."""

import re
import tomllib
import unicodedata
from importlib.resources import files
from itertools import permutations

import pytest

KINDS = ["maintenance", "order", "roster", "incident"]
# A correction may or may not repeat the value that it corrects.
OPTIONAL_PLACEHOLDERS = {"a.logged_time"}


def read_toml_text(name):
    return (files("thinkworth.runner.questions.suite") / "locales" / f"{name}.toml").read_text(encoding="utf-8")


def find_placeholders(pattern):
    return set(re.findall(r"\{(.+?)\}", pattern)) - OPTIONAL_PLACEHOLDERS


@pytest.mark.parametrize("language", ["en", "zh", "vi"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_pattern_has_the_same_placeholders(kind, language):
    data = tomllib.loads(read_toml_text(kind))
    english_table, locale_table = data["en"], data[language]
    assert locale_table["sentences"].keys() == {"title", *(name for names in data["paragraphs"] for name in names)}
    for name, patterns in locale_table["sentences"].items():
        assert len(patterns) >= 2
        assert all(
            find_placeholders(pattern) == find_placeholders(english_table["sentences"][name][0]) for pattern in patterns
        ), name
    assert {name: find_placeholders(text) for name, text in locale_table["questions"].items()} == {
        name: find_placeholders(text) for name, text in english_table["questions"].items()
    }


@pytest.mark.parametrize("language", ["en", "zh", "vi"])
def test_no_name_contains_another(language):
    locale = tomllib.loads(read_toml_text("common"))[language]
    word_lists = [words for kind in KINDS for words in tomllib.loads(read_toml_text(kind))[language]["words"].values()]
    name_parts = [part for name in locale["given"] + locale["family"] for part in name.split()]
    for words in [name_parts, *word_lists]:
        assert [pair for pair in permutations(words, 2) if pair[0] in pair[1]] == []


@pytest.mark.parametrize("name", ["common", *KINDS])
def test_toml_is_nfc_normalized(name):
    assert unicodedata.is_normalized("NFC", read_toml_text(name))
