"""Sentence patterns for one document kind and language, with that language's names, money and dates."""

import tomllib
from datetime import date
from functools import cache
from importlib.resources import files
from typing import Any

from thinkworth.runner.questions.language import Language
from thinkworth.runner.questions.suite.facts import FormattedInt, Name
from thinkworth.runner.questions.suite.seeded_random import SeededRandom

# Neither a date nor the date 30 days later has a day number that could be read as a month.
_DAYS = range(14, 29)


class Localization:
    def __init__(self, kind: str, language: Language) -> None:
        patterns = _load_toml(kind)
        self._locale = _load_toml("common")[language]
        self.paragraphs: list[list[str]] = patterns["paragraphs"]
        self.words: dict[str, list[str]] = patterns[language]["words"]
        self.sentences: dict[str, list[str]] = patterns[language]["sentences"]
        self.questions: dict[str, str] = patterns[language]["questions"]
        self.sentence_separator: str = self._locale["sentence_separator"]
        self.make_money = cache(self._make_money)
        self.make_date = cache(self._make_date)

    def draw_site(self, rng: SeededRandom) -> str:
        return str(rng.choice(self._locale["sites"]))

    def draw_names(self, rng: SeededRandom, count: int) -> list[Name]:
        """Draw `count` names with no part in common, so that a partial name is an unambiguous answer."""
        pairs = zip(rng.sample(self._locale["given"], count), rng.sample(self._locale["family"], count), strict=True)
        fields = ({"given": name, "family": surname, "call_name": name.split()[-1]} for name, surname in pairs)
        return [Name(tuple(form.format_map(parts) for form in self._locale["name_forms"])) for parts in fields]

    def draw_bays(self, rng: SeededRandom) -> list[Name]:
        codes = [letter + rng.choice("23456789") for letter in rng.sample("BCDEFG", 3)]
        return [Name((code, self._locale["bay"].format(code))) for code in codes]

    def draw_dates(self, rng: SeededRandom, date_count: int) -> tuple[FormattedInt, list[FormattedInt]]:
        """Draw the document's date, and `date_count` distinct dates in the following month."""
        year, month = rng.choice((2024, 2025, 2026)), rng.choice(range(1, 11))
        today = self.make_date(date(year, month, rng.choice(_DAYS)).toordinal())
        return today, [self.make_date(date(year, month + 1, day).toordinal()) for day in rng.sample(_DAYS, date_count)]

    def _make_money(self, units: int) -> FormattedInt:
        amount = units * self._locale["money_unit"]
        digits = f"{amount:,}".replace(",", self._locale["thousands"])
        return FormattedInt(units, self._locale["money"].format(digits), "number", str(amount))

    def _make_date(self, ordinal: int) -> FormattedInt:
        day = date.fromordinal(ordinal)
        month = self._locale["months"][day.month - 1]
        text = self._locale["date"].format(day=day.day, month=month, year=day.year)
        return FormattedInt(ordinal, text, "date", day.isoformat())


get_localization = cache(Localization)


@cache
def _load_toml(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "locales" / f"{name}.toml").read_text(encoding="utf-8"))
