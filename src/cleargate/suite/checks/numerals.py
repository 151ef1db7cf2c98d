"""The numbers in a text, however they are written: signs, separators, money and multipliers."""

import re
from collections.abc import Iterable, Iterator
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from functools import lru_cache

from cleargate.model.value import slotted_value_class
from cleargate.suite.checks.reading import UNSPACED, compiled

Reading = tuple[Decimal, ...]
"""One way to read a number. `1,2,3` and `25.12.2026` are several numbers."""

EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)


def _table(*rows: tuple[int, str]) -> dict[str, int]:
    return {word: value for value, words in rows for word in words.split()}


def _any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


_MULTIPLIERS = _table(
    (2, "hundred"),
    (3, "thousand tausend tsd mil mille duizend tys тыс тысяч тысячи тысяча ألف آلاف हज़ार हजार พัน"),
    (4, "หมื่น"),
    (5, "lakh lakhs लाख แสน"),
    (6, "million millions millionen mio millón millones milhão milhões milione milioni miljoen"),
    (6, "mln mn млн миллион миллиона миллионов مليون ملايين ล้าน triệu juta"),
    (7, "crore crores करोड़"),
    (9, "billion bn milliard milliards milliarde milliarden mrd miliardi miljard млрд مليار"),
    (12, "trillion"),
)
_LETTERS = _table((3, "k K"), (6, "M"))
_LETTERS_OF_MONEY = _table((6, "m MM"), (9, "b B"), (12, "T"))  # 5m alone is five metres
_HAN_POWERS = _table((1, "十 십"), (2, "百 백"), (3, "千 천"), (4, "万 萬 만"), (8, "億 亿 억"))
_HAN_POWERS["兆"] = 12
_HAN_DIGITS = {char: n for n, char in enumerate("零一二三四五六七八九")}
_HAN_DIGITS |= {"\u3007": 0, "两": 2, "兩": 2}
_CURRENCIES = {
    name: sign
    for sign, names in {
        "$": "$ us$ usd dollar dollars dólares 美元 ドル",
        "€": "€ eur euro euros евро 欧元 ユーロ",
        "£": "£ gbp pound pounds",
        "¥": "¥ jpy cny rmb yen yuan 円 元",
        "₹": "₹ inr rs rs. rupee rupees",
        "₩": "₩ krw 원",
        "₽": "₽ rub",
        **{code: code for code in ("chf", "cad", "aud", "kr", "r$")},
    }.items()
    for name in names.split()
}
_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_ONES += " fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_ONES.split())} | {"a": 1}
_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}

_MONEY = f"(?i:{_any_of(_CURRENCIES)})"
_END = rf"(?![^\W\d_{UNSPACED}\uac00-\ud7a3])"  # no letter of the same word follows
_POWER = f"[{''.join(_HAN_POWERS)}](?![克米瓦卡])"  # 千克 is a kilogram
_DIGITS = r"\d{1,3}(?:[ ']\d{3}(?!\d)){1,6}(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+"
_HAN_TAIL = rf" ?(?:{_POWER}){{1,2}}(?: ?\d{{1,4}}(?:,\d{{3}})?(?:{_POWER}){{1,2}}){{0,6}}"
_HAN_TAIL += r"(?:\d,\d{3}|\d{1,4}(?![.,]?\d))?"
_SMALL = f"(?:(?:{_any_of(_TENS.split())})[- ](?:{_any_of(_ONES.split()[1:10])})"
_SMALL += rf"|{_any_of([*_ONES.split(), *_TENS.split()])})\b"
_BIG = r" (?:thousand|million|billion|trillion)\b"
_GROUP = rf"(?:(?:{_SMALL}|a) hundred\b(?:(?: and)? {_SMALL}(?! hundred))?|{_SMALL})"
_SPELLED = rf"\b(?:{_GROUP}|a(?={_BIG}))(?:{_BIG}(?: and (?>{_GROUP})(?!{_BIG})| {_GROUP})?){{0,4}}"
_HAN = f"(?:[{''.join(_HAN_DIGITS)}十百]|[千万萬億亿](?![克米瓦卡])){{1,30}}"
# A hyphen is a sign unless it joins two things, as in 5-10, A-5 and 3日-5日.
_MINUS = rf"(?:(?<![^\s(\[:=~|<>≈])|(?<=[\"',;/{UNSPACED}])(?<!\d.)(?<!\d\w.))-"
_MINUS += r"|(?<!\d )(?<!or )\b(?i:minus|negative) |マイナス|零下|负"
_NUMBER = (
    r"(?:(?<![A-Za-z])(?=[A-Za-z])|(?![A-Za-z\s]))"  # for speed: none starts inside a word
    rf"(?P<sign>{_MINUS})?(?:(?<![A-Za-z])(?P<before>{_MONEY})(?P<inner_sign>-(?=\d))? ?"
    r"|(?P<symbol>[$€£]))?"
    rf"(?P<body>(?P<digits>{_DIGITS})(?P<exponent>[eE][+-]?\d{{1,2}}\b)?"
    rf"(?:(?P<han_tail>{_HAN_TAIL})|(?P<scale> ?(?i:{_any_of(_MULTIPLIERS)})|[kKM]"
    rf"|(?(before)(?:{_any_of(_LETTERS_OF_MONEY)})|(?!))){_END})?"
    rf"|(?P<spelled>(?i:{_SPELLED}))|(?P<han>{_HAN}))"
    rf"(?:(?P<percent> ?%| (?i:per ?cent|prozent)\b|パーセント)"
    rf"|(?(before)(?!)| ?(?P<after>{_MONEY}){_END}(?! ?\d(?<=[$€£¥]\d))))?"
)
_UNIT = re.compile(
    r"[- ](?:business |working )?(?:second|minute|hour|day|week|month|year|dollar|euro|pound|cent)"
    r"s?\b|[日天年]|時間|小时|分钟|分間|週間|[个ヶか]月",
    re.IGNORECASE,
)
_IN_NAME = re.compile(r"(?:[A-Za-z][-_]?|#)\Z")
_GROUPED = r"(?!0)\d{{1,3}}(?:{0}\d{{2,3}})*{0}\d{{3}}"  # India groups by two


@slotted_value_class
class Numeral:
    text: str
    """As written, without its currency."""
    readings: tuple[Reading, ...]
    """All that it may mean: `1,234` is 1234 or 1.234, by the writer's country."""
    span: tuple[int, int]
    """With its currency or percent sign."""
    amount: tuple[int, int]
    """From its sign to its multiplier. A part of this is another number."""
    digits: tuple[int, int]
    unit: str = ""
    """`%`, or the sign of a currency."""
    in_name: bool = False
    """Part of a name such as A100, which is not the amount 100."""
    casual: bool = False
    """A small number in words, as in "two ways"."""


@lru_cache(maxsize=64)
def numerals(text: str) -> tuple[Numeral, ...]:
    """Returns every number in a plain text: in digits, English words or Chinese characters."""
    return tuple(_numeral(match) for match in compiled(_NUMBER).finditer(text))


def currency_named(text: str) -> str | None:
    """Returns the sign of the currency, if the whole text is one, such as `USD`."""
    return _CURRENCIES.get(text.casefold())


def _numeral(match: re.Match[str]) -> Numeral:
    text, (start, end) = match.string, match.span("body")
    currency = match["before"] or match["symbol"] or match["after"] or ""
    unit = "%" if match["percent"] else _CURRENCIES.get(currency.casefold(), currency)
    casual = False
    text_end = match.end() if unit == "%" else end
    if match["digits"]:
        readings = list(_readings(match))
    else:
        words = match["body"].casefold()
        number = _of_words(words) if match["spelled"] else _of_han(words)
        readings = [(number,)]
        counted = _UNIT.match(text, end)
        if counted:
            text_end = counted.end()
        has_no_han_digit = match["han"] and _HAN_DIGITS.keys().isdisjoint(words[:-1])
        is_idiom = words.startswith("a ") or has_no_han_digit
        casual = bool(number <= 10 or is_idiom) and not (unit or counted)
        casual = casual or words == "一" or text.endswith("第", 0, start)  # "a", and "the nth"
    if short := re.search(r"([百千万萬億亿])([1-9一二三四五六七八九])\Z", match["body"]):
        # In speech, 两万五 is 25,000.
        digit = int(_HAN_DIGITS.get(short[2], short[2]))
        rest = digit * 10 ** (_HAN_POWERS[short[1]] - 1) - digit
        readings.append((EXACT.add(readings[0][-1], rest),))
    first = start
    if match["sign"] or match["inner_sign"]:
        first = match.start("sign" if match["sign"] else "inner_sign")
        readings = [(reading[0].copy_negate(), *reading[1:]) for reading in readings]
    if unit == "%":  # 25% is also 0.25
        readings += [(*reading[:-1], reading[-1].scaleb(-2, EXACT)) for reading in readings]
    in_name = match["digits"] and not currency and _IN_NAME.search(text[max(0, first - 2) : first])
    return Numeral(
        text=text[first:text_end],
        readings=tuple(readings),
        span=match.span(),
        amount=(first, end),
        digits=match.span("digits") if match["scale"] else (start, end),
        unit=unit,
        in_name=bool(in_name),
        casual=casual,
    )


def _readings(match: re.Match[str]) -> Iterator[Reading]:
    digits, scale = match["digits"], (match["scale"] or "").strip()
    power = int((match["exponent"] or "e0")[1:])
    power += (_LETTERS | _LETTERS_OF_MONEY).get(scale) or _MULTIPLIERS.get(scale.casefold(), 0)
    readings = _of_digits(digits)
    if len(readings) == 2 and re.fullmatch(r"\d{1,3}[.,]\d{3}", digits) and not scale:
        # Nobody writes four and a half as 4,500, or as a price with three decimals.
        is_money = match["before"] or match["after"]
        has_comma, is_padded = "," in digits, digits.endswith("0")
        if (is_padded and (is_money or has_comma)) or (has_comma and match["before"]):
            readings = [max(readings)]
    for *others, last in readings:
        if match["han_tail"]:
            last = _of_han(match["han_tail"], last)
        yield (*others, last.scaleb(power, EXACT))


def _of_digits(digits: str) -> list[Reading]:
    if digits.isdecimal():
        return [(Decimal(digits),)]
    if " " in digits or "'" in digits:
        joined = (Decimal(re.sub("[ ']", "", digits).replace(",", ".")),)
        apart = tuple(_of_digits(part)[0][0] for part in re.split("[ ']", digits))
        return [joined, apart] if " " in digits else [joined]
    readings: list[Reading] = []
    for group, mark in (",.", ".,"):
        whole, _, fraction = digits.partition(mark)
        grouped = len(whole) < 100 and re.fullmatch(_GROUPED.format(re.escape(group)), whole)
        if (grouped or group not in whole) and (not fraction or fraction.isdecimal()):
            readings.append((Decimal(f"{whole.replace(group, '')}.{fraction}"),))
    return readings or [tuple(Decimal(part) for part in re.split("[.,]", digits))]


def _of_words(words: str) -> Decimal:
    total = group = 0
    for word in re.split("[- ]", words):
        if word == "hundred":
            group *= 100
        elif word in _MULTIPLIERS:
            total, group = total + group * 10 ** _MULTIPLIERS[word], 0
        else:
            group += _WORDS.get(word, 0)
    return Decimal(total + group)


def _of_han(text: str, pending: Decimal | None = None) -> Decimal:
    """Reads a number with Chinese or Korean multipliers. `pending` stands before the text."""
    terms: list[tuple[Decimal, int]] = []  # each with the multiplier that it last took
    for token in re.findall(r"\d+|\S", text.replace(",", "")):
        if token in _HAN_POWERS:
            power = _HAN_POWERS[token]
            # A multiplier takes in the smaller terms before it: 2千5百万 is 2,500 times 万.
            while terms and terms[-1][1] < power:
                pending = EXACT.add(pending or 0, terms.pop()[0])
            factor = Decimal(1) if pending is None else pending
            terms.append((factor.scaleb(power, EXACT), power))
            pending = None
        else:
            pending = Decimal(10 * int(pending or 0) + int(_HAN_DIGITS.get(token, token)))
    total = pending or Decimal(0)
    for term, _ in terms:
        total = EXACT.add(total, term)
    return total
