"""Countries and languages, as people and clients write them."""

import functools
import re

# Where the everyday name is not ISO's name up to its first comma or bracket.
_EVERYDAY_NAMES = {
    "BN": "brunei",
    "CC": "cocos islands",
    "CD": "democratic republic of the congo",
    "CV": "cape verde",
    "CZ": "czech republic",
    "GB": "united kingdom",
    "KP": "north korea",
    "KR": "south korea",
    "LA": "laos",
    "RU": "russia",
    "SY": "syria",
    "TR": "turkey",
    "US": "united states",
    "VG": "british virgin islands",
    "VI": "us virgin islands",
    "VN": "vietnam",
}
_LANGUAGE_NAMES = {
    "arabic": "ar",
    "bengali": "bn",
    "czech": "cs",
    "danish": "da",
    "dutch": "nl",
    "english": "en",
    "finnish": "fi",
    "french": "fr",
    "german": "de",
    "greek": "el",
    "hebrew": "he",
    "hindi": "hi",
    "hungarian": "hu",
    "indonesian": "id",
    "italian": "it",
    "japanese": "ja",
    "korean": "ko",
    "malay": "ms",
    "norwegian": "no",
    "persian": "fa",
    "polish": "pl",
    "portuguese": "pt",
    "romanian": "ro",
    "russian": "ru",
    "spanish": "es",
    "swedish": "sv",
    "thai": "th",
    "turkish": "tr",
    "ukrainian": "uk",
    "vietnamese": "vi",
    "chinese": "zh",
    "mandarin": "zh",
    "中文": "zh",
    "英文": "en",
    "英语": "en",
    "日本語": "ja",
    "simplified chinese": "zh-hans",
    "简体中文": "zh-hans",
    "traditional chinese": "zh-hant",
    "繁體中文": "zh-hant",
    "繁体中文": "zh-hant",
}


def country_name(code: str) -> str | None:
    """The short English name, in lower case, of an ISO 3166-1 alpha-2 code."""
    import iso3166

    country = iso3166.countries_by_alpha2.get(code.upper())
    short = re.split(r",| \(", country.name)[0].lower() if country else None
    return _EVERYDAY_NAMES.get(code.upper(), short)


def country_code(text: str) -> str | None:
    """The ISO 3166-1 alpha-2 code for a code of two or three letters, or an English name."""
    return _codes().get(" ".join(text.replace("_", " ").lower().split()))


def language_tag(text: str) -> str | None:
    """A BCP 47 language, script and region in their usual case: `zh_cn` gives `zh-CN`.

    The name of a widely used language gives its tag.
    """
    tag = _LANGUAGE_NAMES.get(text.lower(), text.lower()).replace("_", "-")
    if not (match := re.fullmatch(r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|[0-9]{3}))?", tag)):
        return None
    language, script, region = match.groups("")
    return "-".join(filter(None, (language, script.title(), region.upper())))


@functools.cache
def _codes() -> dict[str, str]:
    import iso3166

    return {"uk": "GB"} | {
        spelling.lower(): country.alpha2
        for country in iso3166.countries
        for spelling in (country.alpha2, country.alpha3, country.name, country_name(country.alpha2))
        if spelling
    }
