"""English nationality adjectives, for questions that ask a nationality and expect a country name."""

_IRREGULAR_ADJECTIVES = {
    "France": "French", "Spain": "Spanish", "Netherlands": "Dutch", "Holland": "Dutch", "Switzerland": "Swiss",
    "Denmark": "Danish", "Sweden": "Swedish", "Finland": "Finnish", "Poland": "Polish", "Norway": "Norwegian",
    "Ireland": "Irish", "England": "English", "Scotland": "Scottish", "Wales": "Welsh", "Britain": "British",
    "Greece": "Greek", "Turkey": "Turkish", "Portugal": "Portuguese", "Belgium": "Belgian", "Thailand": "Thai",
    "Peru": "Peruvian", "Iceland": "Icelandic", "Germany": "German", "Niger": "Nigerien", "Lebanon": "Lebanese",
}  # fmt: skip


def list_adjectives(country: str) -> list[str]:
    """Return candidate adjectives for `country`. Invalid suffixes are harmless, since no reply contains them."""
    country = country.title()
    if country in _IRREGULAR_ADJECTIVES:
        return [_IRREGULAR_ADJECTIVES[country]]
    if len(country) < 4 or not country.isalpha():
        return []
    stem = country[:-1] if country[-1] in "aeoy" else country
    suffixes = ("an", "ian", "ean", "ese", "e" if country.endswith("ina") else "i")
    return [stem + suffix for suffix in suffixes]
