"""Units, currencies, percentages, citations and leading zeros. The expected outcomes are model-labelled."""

import random
from fractions import Fraction

import pytest
from support.scoring_cases import get_outcome, parse_table

from thinkworth.runner.scoring.parsing.unit_conversion import UNITS, convert_value, load_registry, parse_unit

CASES = r"""
correct | What is the output? | 5 MW | Answer: 5,000 kW
correct | What is the output? | 5 MW | Answer: 5 megawatts
wrong | What is the output? | 5 mW | Answer: 5 MW
review | What is the output? | 5 MW | Answer: 5 mw
wrong | What is the dose? | 5 mg | Answer: 5 Mg
wrong | What is the dose? | 5 mg | Answer: 5 µg
correct | What is the dose? | 0.5 mg | Answer: 500 mcg
wrong | What is the dose? | 5 mg/kg | Answer: 5 mg/L
wrong | What is the size? | 5 GB | Answer: 5 Gb
correct | What is the size? | 5 GB | Answer: 5 gb
correct | What is the size? | 5 GB | Answer: 5000 MB
review | What is the size? | 5 GB | Answer: 5120 MB
correct | What is the size? | 2 GiB | Answer: 2048 MiB
correct | How many GB does it take? | 5 | Answer: 5,000 MB
wrong | How many GB does it take? | 5 | Answer: 5 TB
review | How many GB does it take? | 5 | Answer: 5 hours
wrong | What is the link speed? | 100 Mbps | Answer: 100 MB/s
correct | What is the link speed? | 100 Mbps | Answer: 12.5 MB/s
correct | What is the current? | 250 mA | Answer: 0.25 A
wrong | What is the current? | 250 mA | Answer: 250 mV
correct | What is the resistance? | 4.7 kΩ | Answer: 4700 ohms
correct | What is the acceleration? | 9.8 m/s^2 | Answer: 9.8 m/s²
wrong | What is the acceleration? | 9.8 m/s^2 | Answer: 9.8 m/s
correct | What is the acceleration? | 9.8 m/s^2 | Answer: $9.8\,\mathrm{m\,s^{-2}}$
wrong | What is the area? | 12 cm² | Answer: 12 cm
wrong | What is the area? | 12 cm² | Answer: 12 cm³
correct | What is the speed? | 36 km/h | Answer: 10 m/s
wrong | Give the speed in km/s. | 8 | Answer: 8 m/s
correct | What is the pressure? | 2 bar | Answer: 200 kPa
correct | What is the temperature? | 0 °C | Answer: 273.15 K
wrong | What is the temperature? | 100 °C | Answer: 100 °F
wrong | What is the temperature? | 100 °C | Answer: 100 F
correct | What is the temperature? | 300 K | Answer: 300K
review | What is the temperature? | 37 °C | Answer: 98.7 °F
review | What is the distance? | 5 km | Answer: 5 furlongs
review | How long is it? | 1 year | Answer: 365 days
correct | How long does it take? | a week | It takes 7 days.
correct | How long does it take? | a week | It takes a week.
wrong | How long does it take? | an hour | It takes 3 hours.
correct | What was the fee? | 500 yen | Answer: ¥500
correct | What was the fee? | 500 yen | Answer: JPY 500
wrong | What was the fee? | $500 | Answer: 500 yen
wrong | What was the fee? | $500 | Answer: ₹500
wrong | What was the fee? | $500 | Answer: HK$500
correct | What was the fee? | 500 CAD | Answer: $500 CAD
review | What was the fee in euros? | 500 | Answer: $500
wrong | 费用是多少？ | 500元 | 答案：500日元
correct | 功率是多少？ | 2千瓦 | 答案：2000 W
wrong | 备份需要多少GB？ | 5 | 答案：5 MB
wrong | Chi phí là bao nhiêu? | 500.000 đồng | Đáp án: 500.000 USD
wrong | Bản sao lưu chiếm bao nhiêu GB? | 5 | Đáp án: 5 MB
correct | What percentage failed? | 5 | Answer: 5%
wrong | What percentage failed? | 5 | Answer: 500%
wrong | What percentage failed? | 5% | Answer: 0.05%
review | What percentage failed? | 0.5 | Answer: 50%
correct | What is the probability? | 0.5 | Answer: 50%
review | What is the probability? | 0.5 | Answer: 0.5%
wrong | 次品占百分之几？ | 5 | 答案：500%
wrong | Có bao nhiêu phần trăm bị lỗi? | 5 | Đáp án: 500%
correct | How many devices are allowed? | 3 | Each user may enrol 3 [1][2].
wrong | How many devices are allowed? | 2 | Answer: 3 [2]
no_answer | How many devices are allowed? | 1 | The policy is silent on that.[^1]
no_answer | How many devices are allowed? | 2 | The policy is silent on that [1, 2].
no_answer | How many devices are allowed? | 2 | The policy is silent on that².
no_answer | 最多可以注册多少台设备？ | 1 | 文档对此保持沉默【1】。
review | How many devices are allowed? | 4 | Please see section 4.
correct | How many devices are allowed? | 4 | Answer: [4]
correct | How many devices are allowed? | 4 | The answer is [4].
correct | Find the remainder. | 049 | Answer: 049
correct | Find the remainder. | 000 | Answer: 0
wrong | Find the remainder. | 049 | Answer: 490
correct | Find the remainder. | 49 | Answer: 049
wrong | Find the area code. | 020 | Answer: 20
"""


@pytest.mark.parametrize(("outcome", "question", "expected", "reply"), parse_table(CASES))
def test_quantities_are_compared_after_unit_conversion(outcome, question, expected, reply):
    assert get_outcome(question, expected, reply) == outcome


@pytest.mark.parametrize(("expected", "reply"), [("049", "49"), ("5 GB", "5000 MB")])
def test_numeric_answer_stored_as_text_is_compared_as_number(expected, reply):
    assert get_outcome("Find the total.", expected, f"Answer: {reply}", type="text") == "correct"


def test_table_sizes_agree_with_pint():
    registry = load_registry()
    comparable_units = {
        spelling: unit
        for spelling, unit in UNITS.items()
        # Pint parses "ton" as the short ton, and "gam" as a different unit.
        if spelling.isascii() and unit.dimension not in ("currency", "percent") and spelling not in ("ton", "gam")
    }
    checked_count = 0
    for spelling, unit in comparable_units.items():
        if spelling.isalpha() and spelling in registry and unit.dimension != "temperature":
            assert registry.convert(Fraction(1), spelling, unit.name) == unit.size, spelling
            checked_count += 1
    assert checked_count > 70


def test_every_recognized_symbol_converts_without_error():
    rng = random.Random(0)
    prefixes = ["", *"pnμmcdkKMGTP", "Gi", "Ki"]
    names = "B b bit bps W Wh Ah Hz Pa eV mol V J N Ω A g m L l s h K M F H T S C bar cal atm psi rpm hp Torr mmHg ft"
    symbols = [
        symbol
        for prefix in prefixes
        for name in names.split()
        if (unit := parse_unit(symbol := prefix + name)) and unit.dimension != "currency"
    ]
    compounds = [f"{rng.choice(symbols)}{rng.choice('/·')}{rng.choice(symbols)}^2" for _ in range(200)]
    assert len(symbols) > 150
    for unit in filter(None, map(parse_unit, symbols + compounds)):
        assert Fraction(3) in convert_value(Fraction(3), unit, unit)
        convert_value(Fraction(3), unit._replace(dimension=""), parse_unit("kN"))
