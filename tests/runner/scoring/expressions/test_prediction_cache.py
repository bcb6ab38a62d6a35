import random
import sys

from latex2sympy2_extended import latex2sympy
from latex2sympy2_extended.antlr_parser import PSParser
from sympy import srepr

from thinkworth.runner.scoring.expressions import prediction_cache
from thinkworth.runner.scoring.expressions.prediction_cache import CachingSimulator

# These forms share prefixes, so that a cache that ignored an examined token would return another form's decision.
FORMS = [
    "{} + {}",
    "{} - {}",
    "{} {}",
    "{} / {}",
    "{} ^{{{}}}",
    r"\frac{{{}}}{{{}}}",
    r"\sin {} + {}",
    "({}) ({})",
    "{} + {} +",
]


def parse_formula(latex):
    try:
        return srepr(latex2sympy(latex, normalization_config=None))
    except Exception:  # the parser raises bare Exception
        return None


def test_cached_predictions_give_the_same_parse(monkeypatch):
    rng = random.Random(0)
    formulas = [form.format(*rng.choices(["2", "7", "x"], k=2)) for form in FORMS * 2]
    expected = list(map(parse_formula, formulas))
    monkeypatch.setattr(sys.modules[PSParser.__module__], "ParserATNSimulator", CachingSimulator)
    monkeypatch.setattr(CachingSimulator, "_tries", {})

    assert list(map(parse_formula, formulas)) == expected
    assert None in expected
    assert len(set(expected)) > len(FORMS)
    entry_count = len(CachingSimulator._tries)

    monkeypatch.setattr(prediction_cache, "MAX_CACHED_TOKENS", 0)
    assert parse_formula(r"\sqrt{4}") == "Pow(Integer(4), Rational(1, 2))"
    assert 0 < len(CachingSimulator._tries) < entry_count
