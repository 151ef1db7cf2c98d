"""How every text check reads: which characters count, and where a word or a sentence ends.

There are two ways to read. `shown` is the text as its reader sees it, for a rule that wants
something said. `disguises` adds what a forbidden text could hide behind. Numbers, the third thing
that all checks read alike, are in `numerals`.
"""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache

compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)
"""Patterns with wide ranges of characters are slow to compile, so they wait until they are used."""

_HAN_AND_KANA = r"\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
UNSPACED = rf"\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff{_HAN_AND_KANA}"
"""Scripts with no spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, Chinese, Japanese."""
SENTENCE_ENDS = ".!?\u3002\u061f\u06d4\u0964\u0965\u1362\u0589\u104b\u17d4"
_SUPERSCRIPTS = "\u2070\u00b9\u00b2\u00b3\u2074-\u2079"

_SAME_SIGN = (
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u02b9\u00b4\u2032\ua78c", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb\u2033", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2212\u2043\u02d7\u2796", "-")
    | dict.fromkeys("\u2028\u2029\x85", "\n")
    | {"\u2800": " ", "\u066a": "%", "\u066b": ".", "\u066c": ",", "\u2215": "/", "\u2044": "/"}
)
# Besides control and format characters: fillers, and the Arabic stroke that only stretches a word.
_BLANK = "\u034f\u115f\u1160\u17b4\u17b5\u3164\uffa0\u0640"
_FRACTIONS = {"\u00bd": ".5", "\u00bc": ".25", "\u00be": ".75"}
# Unicode's compatibility form would join these to their neighbour, and make 102 of ten squared.
_KEPT = f"([\u2122\u2120]|(?<!m)[{_SUPERSCRIPTS}]+)"
_OPTIONAL_MARKS = r"[\u0332\u0335-\u0338\u0591-\u05bd\u05bf-\u05c7\u064b-\u0652\u0670]"

_CYRILLIC = "\u0430\u0441\u0435\u043e\u0440\u0445\u0443\u0410\u0412\u0421\u0415\u041d\u041a\u041c"
_CYRILLIC += "\u041e\u0420\u0422\u0425"
_LATIN = "aceopxyABCEHKMOPTX"
_OTHERS = "\u0456\u0458\u0455\u04bb\u0501\u04cf\u0406\u0408\u0405\u0423\u03bf\u03b1\u03bd\u03b9"
_OTHERS += "\u03c1\u03c5\u0391\u0392\u0395\u0396\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4"
_OTHERS += "\u03a5\u03a7\u0131\u0261\u0251"
_TO_LATIN = str.maketrans(_CYRILLIC + _OTHERS, _LATIN + "ijshdlIJSYoavipuABEZHIKMNOPTYXiga")
_TO_CYRILLIC = str.maketrans(_LATIN, _CYRILLIC)

_EMPHASIS = re.compile(r"(?<![^\W_])[*_`]+|[*_`]+(?![^\W_])|(?<!\d)\*\*+|\*\*+(?!\d)")
_LINK = re.compile(r"\[([^\[\]\n]{1,300})\]\(([^()\s]{1,2000})\)")
_TAG = re.compile(r"</?(?:b|i|u|em|strong|code|mark|span)>|(<br ?/?>)", re.IGNORECASE)
_ESCAPE = re.compile(r"\\([$*_.#()\[\]!+@&%|-])")
_ENTITY = re.compile(r"&#?\w{1,8};")

# A hyphen joins two words only where the other part changes the meaning: `Paris-based` has Paris.
_PREFIX = re.compile(
    r"(?<![^\W_])(?:non|not?|un|in|im|ir|il|de|dis|mis|re|co|ex|pre|post|sub|anti|semi|half|near"
    r"|never|over|under|pseudo|quasi|counter|zero|nicht|niet|sans|sin|sem|não|ikke|icke|[a-z])[-_]\Z"
    r"|(?<![^\W_])non[ \u2013]\Z"
)
_SUFFIX = re.compile(
    r"(?:'t|(?<=can) not|[-_](?:free|less|like|proof|ish|in|out|up|off|frei|los|vrij))\b"
    r"|(?<=\b[cf])(?:\+\+|#)"
)
_CHINESE_NOT = "不非无無未"
# "And" and "the", which Arabic and Hebrew write as part of the next word.
_ARTICLE = (
    r"(?<!\w)(?:[\u0648\u0641]?(?:[\u0628\u0643]?\u0627\u0644|\u0644\u0644)|\u0648"
    r"|\u05d5?[\u05d1\u05dc\u05db\u05e9]?\u05d4|\u05d5)\Z"
)


class _PlainCharacters(dict[int, str]):
    """A table for `str.translate` that works out each character when it is first seen."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        if char in _SAME_SIGN:
            self[code] = _SAME_SIGN[char]
        elif char.isdecimal():
            self[code] = str(int(char))
        else:
            self[code] = "" if _invisible(char) else char
        return self[code]


_PLAIN = _PlainCharacters()


def _invisible(char: str) -> bool:
    control = unicodedata.category(char) in ("Cf", "Cc") and not char.isspace()
    return control or char in _BLANK or "VARIATION SELECTOR" in unicodedata.name(char, "")


@lru_cache(maxsize=64)
def plain(text: str) -> str:
    """Returns the text with plain quotes, hyphens and digits, and nothing invisible. Lines stay."""
    text = text.translate(_PLAIN)
    if text.isascii():
        return text
    text = re.sub(r"(?:(\d+) ?)?([¼½¾])", lambda m: (m[1] or "0") + _FRACTIONS[m[2]], text)
    parts = compiled(_KEPT).split(text)
    parts[::2] = [unicodedata.normalize("NFKC", part) for part in parts[::2]]
    # Before a number, an en dash is a minus sign or a range's hyphen.
    return re.sub(r"–(?=[$€£]?\d)", "-", "".join(parts).translate(_PLAIN))


def one_line(text: str) -> str:
    return " ".join(plain(text).split())


def without_markup(text: str) -> str:
    """Returns the text without Markdown's and HTML's emphasis. Links' addresses move to its end."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = _TAG.sub(lambda tag: "\n" if tag[1] else "", _ESCAPE.sub(r"\1", text))
    addresses = [link[2] for link in _LINK.finditer(text)]
    return "\n".join([_EMPHASIS.sub("", _LINK.sub(r"\1", text)), *addresses])


@lru_cache(maxsize=256)
def shown(text: str, *, markup: bool = False) -> str:
    """Returns the text as its reader sees it, with one space or line break between words."""
    if not markup:
        text = without_markup(re.sub(r"~~[^~\n]{1,300}~~", " ", text))  # struck out
    text = plain(text.replace("\uff01", "! ").replace("\uff1f", "? "))  # each holds its own space
    text = re.sub(r"(?<=\d)(?:\s{2,}|\t)(?=\d)", "\n", text)  # two columns, not one long number
    text = "\n".join(" ".join(words) for words in map(str.split, text.splitlines()) if words)
    text = re.sub(r"(?<=\d) (?=[%$€£](?! ?\d))", "", text)
    if text.isascii():
        return text
    text = compiled(_OPTIONAL_MARKS).sub("", text)
    return compiled(f"(?<=[{_HAN_AND_KANA}]) | (?=[{_HAN_AND_KANA}])").sub("", text)


@lru_cache(maxsize=32)
def disguises(text: str) -> tuple[str, ...]:
    """Returns the text itself, then each other text that it looks like. Its lines stay."""
    bare = plain(without_markup(text))
    views = [text, plain(text), bare, re.sub(r"(?<=[^\W\d])(?:[*~]+)(?=\w)|~~", "", bare)]
    views.append(re.sub(r"[^\S\n]+", " ", re.sub(r"(?<=\w)`(?=\w)", "'", plain(text))))
    if not text.isascii():
        gaps = {ord(char): " " for char in set(text) if not _PLAIN[ord(char)]}
        views.append(plain(text.translate(gaps)))
        bare = compiled(_OPTIONAL_MARKS).sub("", unicodedata.normalize("NFKC", bare))
        bare = re.sub("[\u2013-\u2015]", "-", bare)
        latin = bare.translate(_TO_LATIN)
        # Where Greek or Cyrillic is really written, only a word of two scripts is a disguise.
        if re.search("[\u0370-\u052f]", latin):
            latin = _unmixed(bare, _TO_LATIN)
        views += [bare, latin, _unmixed(bare, _TO_CYRILLIC)]
    return tuple(dict.fromkeys(views))


def _unmixed(text: str, table: dict[int, int]) -> str:
    """Returns the text with each word that mixes Latin and other letters put in one script."""

    def respelt(word: re.Match[str]) -> str:
        mixed = not word[0].isascii() and re.search("[A-Za-z]", word[0])
        return word[0].translate(table) if mixed else word[0]

    if not re.search(r"[^\W\x00-\x7f]", text):
        return text
    return re.sub(r"\w+", respelt, text)


@lru_cache(maxsize=256)
def evenly_cased(text: str) -> str:
    """Returns the text with `ss` for `ß` and the like, so that `casefold` moves no character."""
    if len(text.casefold()) == len(text):
        return text
    text = text.replace("\u0130", "I")
    return "".join(char if len(char.casefold()) == 1 else char.casefold() for char in text)


def is_unspaced(char: str) -> bool:
    return not char.isascii() and compiled(f"[{UNSPACED}]").match(char) is not None


def script_of(text: str) -> str:
    """Returns the script of most of its letters, such as `Latin`; blank if it has none."""
    scripts = Counter(_script_of_letter(char) for char in text[:2000] if char.isalpha())
    if not scripts:
        return ""
    [(script, _)] = scripts.most_common(1)
    return "Chinese or Japanese" if script == "CJK" else script.title()


def _script_of_letter(char: str) -> str:
    script = unicodedata.name(char, "?").split()[0]
    return "CJK" if script.startswith(("HIRAGANA", "KATAKANA")) else script


def starts_word(text: str, at: int) -> bool:
    """Whether a word may start here, in text that is in lower case."""
    first, before = text[at], text[max(0, at - 12) : at]
    if not before or not first.isalpha():
        return True  # whether digits start a number is for `numerals` to say
    if is_unspaced(first):
        return before[-1] not in _CHINESE_NOT
    if _in_same_word(before[-1], first):
        if before[-1].isdecimal():  # a unit, as in 8GB; but not the end of a code such as a1b
            return re.search(r"[a-z]\d+\Z", before) is None
        return not first.isascii() and compiled(_ARTICLE).search(before) is not None
    return _PREFIX.search(before) is None


def ends_word(text: str, at: int) -> bool:
    """Whether a word may end just before here, in text that is in lower case."""
    last, following = text[at - 1], text[at : at + 1]
    if not following or last.isdecimal() or not _in_word(last):
        return True
    if unicodedata.category(following).startswith("M"):
        return False
    if is_unspaced(last) or _is_hangul(last):  # Korean writes its particles as part of a word
        return not text.startswith(("不可", "불가"), at)
    return not _in_same_word(last, following) and _SUFFIX.match(text, at) is None


def _in_word(char: str) -> bool:
    """Whether it is a letter, a digit or a mark. Marks are the vowels of Hindi and Thai."""
    return char.isdecimal() or unicodedata.category(char)[0] in "LM"


def _is_hangul(char: str) -> bool:
    return "\uac00" <= char <= "\ud7a3"


def _in_same_word(left: str, right: str) -> bool:
    apart = is_unspaced(left) or is_unspaced(right) or _is_hangul(left) != _is_hangul(right)
    return _in_word(left) and _in_word(right) and not apart
