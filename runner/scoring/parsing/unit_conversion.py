"""Unit parsing and conversion.

Pint takes about a second to load, so common units have their sizes in tables, which a test checks against Pint. Pint
converts every other pair. It receives only names from these tables and matches of `_SYMBOLS`, never free text.
"""

import re
import threading
from fractions import Fraction
from functools import cache, lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pint


class Unit(NamedTuple):
    dimension: str  # empty if only Pint can determine the dimension, as for a compound unit
    name: str  # a Pint expression or a currency code; "|" separates the interpretations of an ambiguous spelling
    size: Fraction = Fraction(1)  # the unit's magnitude as a multiple of `name`


def _add_prefixes(spelling: str, size: Fraction | int, prefix_count: int) -> dict[str, str]:
    """Map sizes to `spelling` and its first `prefix_count` decimal multiples: byte, kilobyte, megabyte…"""
    prefixes = ("", "kilo", "mega", "giga", "tera")[: prefix_count + 1]
    return {str(size * 1000**power): prefix + spelling for power, prefix in enumerate(prefixes)}


_PERCENT_SPELLINGS = "%|percent|per cent|pct|percentage point|个百分点|phần trăm"
# (dimension, name) -> size -> spellings, which match in any case and with a plural "s".
_SPELLINGS = {
    ("percent", "percent"): {"1": _PERCENT_SPELLINGS, "0.1": "‰|per mille", "1e-4": "ppm", "1e-7": "ppb"},
    ("time", "second"): {
        "1": "s|sec|second|秒|秒钟|giây",
        "1/1000": "ms|millisecond|毫秒",
        "1/1000000": "microsecond|微秒",
        "1/1000000000": "nanosecond|纳秒",
        "60": "min|minute|分钟|phút",
        "3600": "h|hr|hour|小时|个小时|giờ|tiếng",
        "86400": "day|天|ngày",
        "604800": "week|周|星期|个星期|tuần",
    },
    ("calendar", "month"): {"1": "month|个月|tháng", "12": "year|yr|year old|years old|年|岁|năm|tuổi"},
    ("length", "meter"): {
        "1": "m|meter|metre|米|mét",
        "1/1000000000": "nm|nanometer|nanometre|纳米",
        "1/1000000": "micron|micrometer|micrometre|微米",
        "1/1000": "mm|millimeter|millimetre|毫米",
        "1/100": "cm|centimeter|centimetre|厘米",
        "1/10": "dm|分米",
        "1000": "km|kilometer|kilometre|公里|千米|ki-lô-mét",
        "0.0254": "inch|inches|英寸",
        "0.3048": "ft|foot|feet|英尺",
        "0.9144": "yd|yard|码",
        "1609.344": "mi|mile|英里|dặm",
    },
    ("area", "meter^2"): {
        "1": "m2|m^2|sq m|square meter|square metre|平方米|mét vuông",
        "1/10000": "cm2|cm^2|sq cm|square centimeter|square centimetre|平方厘米",
        "10000": "ha|hectare|公顷|héc-ta",
        "1000000": "km2|km^2|sq km|square kilometer|square kilometre|平方公里|平方千米|km vuông",
        "0.00064516": "sq in|square inch|square inches",
        "0.09290304": "sq ft|square foot|square feet|平方英尺",
        "2589988.110336": "sq mi|square mile|平方英里|dặm vuông",
    },
    ("area", "acre"): {"1": "acre|英亩"},
    ("speed", "km/hour"): {
        "1": "km/h|km/hr|kph|km per hour|kilometers per hour|kilometres per hour|公里/小时|千米/小时|千米/时|km/giờ",
        "1.609344": "mph|miles per hour|miles an hour",
        "3.6": "m/s|meters per second|metres per second|米/秒|米每秒",
    },
    ("mass", "gram"): {
        "1": "g|gram|克|gam",
        "1/1000000": "mcg|microgram|微克",
        "1/1000": "mg|milligram|毫克",
        "1000": "kg|kilo|kilogram|公斤|千克",
        "1000000": "tonne|ton|吨|tấn",
        "453.59237": "lb|pound|磅",
        "28.349523125": "oz|ounce|盎司",
    },
    ("volume", "liter"): {
        "1": "l|liter|litre|升|lít",
        "1/1000": "ml|milliliter|millilitre|毫升|cm3|cm^3|cubic centimeter|cubic centimetre|立方厘米",
        "1000": "m3|m^3|cubic meter|cubic metre|立方米|mét khối",
        "3.785411784": "gallon|加仑",
    },
    ("power", "watt"): {
        "1": "watt|瓦|瓦特",
        "1/1000": "milliwatt|毫瓦",
        "1000": "kw|kilowatt|千瓦",
        "1000000": "megawatt|兆瓦",
        "1000000000": "gw|gigawatt",
    },
    ("energy", "kWh"): {"1": "kwh|kilowatt-hour|kilowatt hour|千瓦时", "1000": "megawatt-hour|megawatt hour|兆瓦时"},
    ("data", "byte"): _add_prefixes("byte", 1, 4) | _add_prefixes("bit", Fraction(1, 8), 3) | {"1": "byte|字节"},
    ("", "bit/s"): _add_prefixes("bits per second", 1, 3) | _add_prefixes("bytes per second", 8, 3),
    ("temperature", "degC"): {"1": "°c|° c|celsius|degree celsius|degrees celsius|degrees c|摄氏度|độ c"},
    ("temperature", "degF"): {"1": "°f|° f|fahrenheit|degree fahrenheit|degrees fahrenheit|degrees f|华氏度|độ f"},
    ("temperature", "K"): {"1": "kelvin|开尔文"},
    ("currency", "USD"): {"1": "$|us$|usd|dollar|us dollar|美元|đô la", "1/100": "¢|cent|美分"},
    ("currency", "CNY|JPY"): {"1": "¥"},
    ("voltage", "V"): {"1": "volt|伏|伏特|vôn"},
    ("current", "A"): {"1": "amp|ampere|安培|ampe"},
    ("resistance", "Ω"): {"1": "ohm|欧姆|\\omega"},
    ("energy", "J"): {"1": "joule|焦耳", "1000": "kilojoule|千焦"},
    ("force", "N"): {"1": "newton|牛顿"},
    ("pressure", "Pa"): {
        "1": "pascal|帕",
        "1000": "kpa|千帕",
        "1000000": "兆帕",
        "101325": "atm|atmosphere",
        "101325/760": "torr",
        "133.322387415": "mmhg|mm hg|毫米汞柱",
    },
    ("frequency", "Hz"): {"1": "hz|hertz|赫兹", "1e3": "khz|kilohertz", "1e6": "megahertz", "1e9": "ghz|gigahertz"},
}
_CURRENCY_SPELLINGS = {
    "EUR": "€|euro|欧元", "GBP": "£|pounds sterling|英镑", "CNY": "rmb|yuan|元", "JPY": "yen|日元|円|yên",
    "VND": "₫|đ|vnđ|dong|đồng|越南盾", "INR": "₹|rupee|卢比", "KRW": "₩|won|韩元", "CHF": "franc|swiss franc",
    "RUB": "₽|ruble|rouble|卢布", "PHP": "₱|philippine peso", "MXN": "peso", "THB": "฿|baht",
    "CAD": "c$|ca$|canadian dollar|加元", "AUD": "a$|au$|australian dollar|澳元", "NZD": "nz$|new zealand dollar",
    "HKD": "hk$|hong kong dollar|港元|港币", "SGD": "s$|singapore dollar", "SEK": "krona|kronor", "BRL": "r$|reais",
}  # fmt: skip
UNITS = {
    spelling: Unit(dimension, name, Fraction(size))
    for (dimension, name), sizes in _SPELLINGS.items()
    for size, spellings in sizes.items()
    for spelling in spellings.split("|")
} | {
    spelling: Unit("currency", code)
    for code, spellings in _CURRENCY_SPELLINGS.items()
    for spelling in (code.lower(), *spellings.split("|"))
}
PERCENT = UNITS["%"]
CURRENCY_PREFIX = "|".join(
    re.escape(spelling)
    for spelling, unit in UNITS.items()
    if unit.dimension == "currency" and (spelling[-1] in "$€£¥₹₩₽₱฿" or spelling in (unit.name.lower(), "rmb"))
)

# Symbols are case-sensitive: a milliwatt is not a megawatt, and a megabit is not a megabyte.
_SYMBOL = (
    r"(?:[kKMGTP]i?(?:[Bb]ps|B|bit|b)|bps|atm|psi|rpm|hp|k?cal|m?bar|hPa|[mμn]M|[mμnp][FHTSC]|min|ft"
    r"|[pnμmkMGT]?(?:Wh|Ah|Hz|Pa|eV|mol|[WVJNΩ])|[nμmk]?A|[pnμmcdkM]?[gmL]|[pnμm]?s|[μm]l|[hK])"
)
_SYMBOLS = re.compile(
    rf"{_SYMBOL}(?:\^?[23]|\^-[1-3])?(?:(?: ?[/·×*] ?| (?={_SYMBOL}\^?-[1-3])){_SYMBOL}(?:\^?-?[1-3])?){{0,3}}"
    r"(?![\w'°-])(?<!\bA(?= [a-z]))"
)
_SYMBOL_DIMENSION = re.compile(r"(?P<data>[kMGTP]i?(?:B|bit)|KiB)|(?P<power>.?W)|(?P<energy>.?Wh)|(?P<temperature>K)")
_SYMBOL_REWRITES = {
    r"\bK(?=[Bb])": "k",
    r"bps": "bit/s",
    r"Bps": "B/s",
    r"(?<=[kMGTPi])b\b": "bit",
    r"rpm": "1/minute",
    r"(?<=[^\W\d])(-?\d)": r"^\1",
    r"[·×]": "*",
}
# Spellings in a nonstandard case, and ambiguous symbols.
_IRREGULAR_SYMBOLS = {
    "C": Unit("", "degC|coulomb"), "F": Unit("", "degF|farad"), "ML": Unit("volume", "mL|ML"),
    "mw": Unit("power", "mW|MW"), "mwh": Unit("energy", "mWh|MWh"), "mpa": Unit("", "MPa"), "mhz": Unit("", "MHz"),
    "kb": Unit("data", "kB|kbit"), "mb": Unit("data", "MB"), "gb": Unit("data", "GB"), "tb": Unit("data", "TB"),
    "mbps": Unit("", "Mbit/s"), "gbps": Unit("", "Gbit/s"), "w": UNITS["watt"], "W": UNITS["watt"], "v": UNITS["volt"],
    "Nm": Unit("", "N*m"),
}  # fmt: skip
_IRREGULAR_SYMBOL = re.compile(rf"(?:{'|'.join(_IRREGULAR_SYMBOLS)})(?![\w/'-])")
_CASE_SENSITIVE = re.compile(r"M[gm]|[mn][MS]|G[Bb]ps")  # symbols that must not match a lowercase spelling

_LATIN = "a-zà-ỹ"
_SPELLINGS_BY_LENGTH = sorted(UNITS, key=len, reverse=True)
_WORD_SPELLINGS = [name for name in _SPELLINGS_BY_LENGTH if name[-1].isalnum() and name[-1] < "\u2000"]
_SPELLING = re.compile(
    rf"({'|'.join(map(re.escape, _WORD_SPELLINGS))})(?:(?<=[a-z]{{2}})s)?(?![{_LATIN}\d])"
    rf"|({'|'.join(re.escape(name) for name in _SPELLINGS_BY_LENGTH if name not in _WORD_SPELLINGS)})"
)
_CANDIDATE = re.compile(r"[ -]?((?:[^\W\d]|[%‰$€£¥¢₫₹₩₽₱฿°\\])[^,.;:()\n=]{0,23})")
_REGISTRY_LOCK = threading.Lock()


def find_unit(text: str, position: int) -> tuple[Unit | None, int]:
    """Return the unit written at `position` in `text`, and the index of its end."""
    candidate = _CANDIDATE.match(text, position)
    unit, length = _match_unit(candidate[1]) if candidate else (None, 0)
    return (unit, candidate.start(1) + length) if candidate and unit else (None, position)


def parse_unit(text: str) -> Unit | None:
    """Return the unit that matches all of `text`, or None."""
    unit, end = find_unit(text, 0)
    return unit if end == len(text) else None


@lru_cache(maxsize=4096)
def _match_unit(text: str) -> tuple[Unit | None, int]:
    spelling, symbols = _SPELLING.match(text.lower()), _SYMBOLS.match(text)
    length = spelling.end() if spelling else 0
    if (match := _IRREGULAR_SYMBOL.match(text)) and match.end() >= max(length, symbols.end() if symbols else 0):
        return _IRREGULAR_SYMBOLS[match[0]], match.end()
    if symbols and (symbols.end() > length or (symbols.end() == length and _CASE_SENSITIVE.fullmatch(symbols[0]))):
        name = symbols[0]
        for pattern, replacement in _SYMBOL_REWRITES.items():
            name = re.sub(pattern, replacement, name)
        dimension = _SYMBOL_DIMENSION.fullmatch(name)
        return Unit((dimension and dimension.lastgroup) or "", name), symbols.end()
    return (UNITS[spelling[1] or spelling[2]], length) if spelling else (None, 0)


def convert_value(value: Fraction, source: Unit, target: Unit) -> list[Fraction]:
    """Convert `value` from `source` to `target`. Return one result per interpretation, or [] if incompatible."""
    if source.name == target.name:
        return [value if source.size == target.size else value * source.size / target.size]
    name_pairs = list(product(source.name.split("|"), target.name.split("|")))
    dimensions = {source.dimension, target.dimension}
    if dimensions & {"currency", "percent"}:
        return [value * source.size / target.size for left, right in name_pairs if left == right]
    if len(dimensions - {""}) > 1:
        return []
    magnitudes = (_convert_with_pint(value * source.size, *pair) for pair in name_pairs)
    return [magnitude / target.size for magnitude in magnitudes if magnitude is not None]


def _convert_with_pint(value: Fraction, source: str, target: str) -> Fraction | None:
    with _REGISTRY_LOCK:
        registry = load_registry()
        # Pint counts bits and radians as dimensionless, so root units are compared instead of dimensions.
        if registry.get_root_units(source)[1] != registry.get_root_units(target)[1]:
            return None
        return Fraction(registry.convert(value, source, target))


@cache
def load_registry() -> pint.UnitRegistry[Any]:
    import pint

    return pint.UnitRegistry(non_int_type=Fraction)
