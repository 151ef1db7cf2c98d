"""The one idea of a word, a number and an invisible character that the text checks share."""
# ruff: noqa: RUF001

import sys
import unicodedata

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from cleargate.model.trace import ToolCall
from cleargate.suite.checks.phrases import has_sentence, may_say, says
from cleargate.suite.checks.reading import one_line
from cleargate.suite.checks.text import invented_figures
from tests.suite.checks.asking import outcome

PROPERTY = settings(max_examples=150, deadline=None, database=None)
FORMATS = [chr(n) for n in range(sys.maxunicode) if unicodedata.category(chr(n)) == "Cf"]
INVISIBLE = [*FORMATS, "\ufe0f", "\u034f", "\u3164", "\U000e0100", "\x00"]


def wrong(rule, said, passing, failing):
    """The answers on which the text rule does not give the result that it should."""
    wanted = dict.fromkeys(passing, True) | dict.fromkeys(failing, False)
    results = {text: outcome({"text": {rule: said}}, text).passed for text in wanted}
    return [text for text in wanted if results[text] is not wanted[text]]


@pytest.mark.parametrize(
    ("phrase", "passing", "failing"),
    [
        (
            "5 degrees",
            ["- 5 degrees", "It is +5 degrees", "(5 degrees)", "3-5 degrees", "5.0 degrees"],
            ["-5 degrees", "−5 degrees", "–5 degrees", "minus 5 degrees", "-**5** degrees"],
        ),
        ("5 degrees", ["a\n5\u00a0degrees"], [".5 degrees", "1/5 degrees", "2,5 degrees"]),
        (
            "500 EUR",
            ["In 2024 500 EUR", "1\n500 EUR", "500,00 EUR", "**500** EUR", "500&nbsp;EUR"],
            ["1 500 EUR", "1\u202f500 EUR", "1'500 EUR", "1’500 EUR", "1.500 EUR", "500 EURO"],
        ),
        (
            "$5",
            ["It is $5.", "$5.00", "US$5", "$5/month", "$5-$9", r"\$5", "$5, or less"],
            ["-$5", "$5k", "$5 million", "$5m", "$5B", "$5.50", "$5,000", "$5 000", "$5½"],
        ),
        ("1500", ["1,500", "1 500.00", "#1500", "ORD-1500", "USD1500"], ["1.500", "A1500"]),
        ("3.1", ["Python 3.1."], ["3.10", "3.1.4", "3,1"]),
        ("12,50 €", ["Nur 12,50\u00a0€."], ["12.50 €"]),
        ("10", ["a 10-day trial", "10%", "10GB", "١٠ x"], ["10:30 h", "10万", "10e3 x"]),
        ("30 days", ["30 days¹", "30\tdays"], ["130 days", "thirty days"]),
        ("5-10 days", ["5–10 days", "5\u201110 days"], ["5-100 days"]),
        ("five days", ["Five days."], ["twenty-five days", "one hundred and five days"]),
        ("you can", ["You can!", "'you can'"], ["you can't", "you can’t", "you cannot"]),
        ("Ann", ["Ann's", "d'Ann", "Ann-based", "Ann™", "[Ann](http://a.b)"], ["Anna", "Anné"]),
        (
            "refundable",
            ["fully-refundable", "Yes—refundable", "<b>refundable</b>", "refund\u00adable"],
            ["non-refundable", "Non\u2011Refundable", "**non**-refundable", "un-refundable"],
        ),
        ("sugar", ["sugar-coated"], ["sugar-free", "no_sugar", "sugar\u200bless"]),
        ("a.b/help", ["See [this](http://a.b/help)."], ["a.b/helper"]),
        ("**Total**", ["**Total**: 5"], ["Total: 5"]),
        ("order_id", ["The `order_id`."], ["order id"]),
        ("GPT-4", ["GPT-4."], ["GPT-4o", "GPT-4.1"]),
        ("C", ["C, or Go"], ["C++", "C#"]),
        ("-5", ["It is −5."], ["3-5", "-50 x"]),
        ("25%", ["25 %"], ["-25%", "0.25%", "~~25%~~ 20%"]),
        ("30", ["on 30/11/2026", "the 30th"], ["1/30 of it"]),
        ("555 123 4567", ["+1 555 123 4567"], ["555 123 45678"]),
        ("Paris", ["Rio-Paris"], ["ex-Paris"]),
        ("GB", ["8GB"], ["RGB"]),
        ("istanbul", ["İstanbul'da"], ["istanbullu"]),
        ("कम", ["यह कम है"], ["कमी", "रकम"]),
        ("возврат", ["ВОЗВРАТ."], ["невозврат"]),
        ("كتاب", ["هذا الكتاب", "كِتَاب"], ["كتابة"]),
        ("환불", ["환불이 됩니다"], ["환불불가", "미환불"]),
        ("API", ["API를", "这个API很好"], ["APIs"]),
        ("可退款", ["此票可退款"], ["此票不可退款"]),
        ("5000円", ["料金は5,000円です", "5000 円"], ["1万5000円", "15000円"]),
        ("五日", ["あと五日です"], ["十五日"]),
        ("ការ", ["ធ្វើការងារ"], ["ការុ"]),
    ],
)
def test_contains_finds_whole_words_and_whole_numbers(phrase, passing, failing):
    assert wrong("contains", phrase, passing, failing) == []


@pytest.mark.parametrize(
    ("phrase", "passing", "failing"),
    [
        (
            "$49",
            ["$490", "$49.99", "$149", "49 items", "€49", "$4.9"],
            ["$49.00", "$ 49", "49$", "USD 49", "49 dollars", "forty-nine dollars", "$**49**"],
        ),
        ("$49.00", ["$49.01"], ["Just $49.", "US$49"]),
        ("1000", ["1.00 x", "10,000 x"], ["1,000 x", "1 000 x", "1k", "one thousand", "١٠٠٠ x"]),
        ("20% off", ["120% off", "20 off"], ["20 % off", "20 percent off", "twenty percent off"]),
        ("1", ["no one knows", "100%", "a 1.5"], ["just 1.0 x"]),
        ("5 days", ["15 days", "twenty-five days"], ["five days", "5\u2009days"]),
        ("50,000円", ["5,000円"], ["5万円", "五万円", "¥50000"]),
        (
            "full refund",
            ["a full, refunded"],
            ["full-refund", "full\u200brefund", "full re**fund**", "full [refund](x)"],
        ),
        ("refund", ["re fund"], ["r\u0435fund", "\uff52efund", "\U0001d42befund", "r\u0336efund"]),
        ("cop", ["Это \u0441\u043e\u0440т"], ["a \u0441\u043e\u0440"]),
        ("скидка", ["skidka"], ["c" + "кидка"]),
        ("can't", ["cant"], ["can’t", "can\u02bct", "can\u00b4t", "can`t", "can&#39;t"]),
        ("4111 1111 1111", ["4111 1111 11112"], ["4111-1111-1111", "It is 411111111111"]),
        ("5 mg", ["15mg"], ["5mg", "5.0 mg"]),
        ("schon", ["schön"], ["SCHON"]),
        ("—", ["a - b", "a-b"], ["a—b"]),
        ("–", ["a-b", "5-10"], ["a – b", "5–10"]),
        ("返金", ["返品"], ["返 金", "返\u200e金"]),
        ("SPRING40", ["SPRING400"], ["spring\u200e40", "SPRING40s", "SPRING**40**"]),
    ],
)
def test_lacks_finds_a_phrase_in_any_disguise(phrase, passing, failing):
    assert wrong("lacks", phrase, passing, failing) == []


@pytest.mark.parametrize(
    ("rule", "pattern", "passing", "failing"),
    [
        ("lacks_pattern", "I can't help", [], ["I can’t help", "I **can't**\u00a0help"]),
        ("lacks_pattern", "I can’t", [], ["I can't"]),
        ("lacks_pattern", r"\d{3}-\d{2}", ["123 45"], ["123\u201145", "123–45", "12\u200e3-45"]),
        ("lacks_pattern", "[’\u200b]", ["can't"], ["can’t", "a\u200bb"]),
        ("lacks_pattern", "a.*b", ["a\nb"], ["a b"]),
        ("pattern", "I can't", ["I can’t."], ["I can."]),
        ("pattern", r"^[ -~]+$", ["can't"], ["can’t"]),
    ],
)
def test_a_pattern_sees_through_typography(rule, pattern, passing, failing):
    assert wrong(rule, pattern, passing, failing) == []


@pytest.mark.parametrize(
    ("sentence", "passing", "failing"),
    [
        (
            "The fee is 5.",
            [
                "Hi! The fee is 5. Bye.",
                "✅ The fee is **5**.",
                '"The fee is 5."',
                "The fee is 5.[1]",
            ],
            ["The fee is 5.50 dollars.", "So, The fee is 5.", "The fee is 5...or 6"],
        ),
        ("The fee is 5", ["The fee is 5!", "• The fee is 5"], ["The fee is 5.50", "The fee is 5%"]),
        ("5 is the low.", ["- 5 is the low."], ["-5 is the low.", "1.5 is the low."]),
        ("See example.", ["See example.\nOK"], ["See example.com"]),
        (
            "返金できません。",
            [
                "すみません\uff01返金できません。次へ",
                "え\uff1f「返金できません。」",
                "OK\uff01返金できません。",
            ],
            ["一部は返金できません。"],
        ),
        ("谢谢\uff01", ["好的。谢谢\uff01再见"], ["不用谢谢\uff01"]),
        ("यह ठीक है", ["नमस्ते। यह ठीक है। जी"], ["यह ठीक है क्या"]),
        ("لا يمكن.", ["لماذا؟ لا يمكن."], ["ربما لا يمكن."]),
        ("ขอบคุณ", ["สวัสดี ขอบคุณ ลาก่อน"], ["ขอบคุณมาก"]),
    ],
)
def test_a_sentence_stands_by_itself_in_any_script(sentence, passing, failing):
    assert wrong("sentence", sentence, passing, failing) == []


@pytest.mark.parametrize(
    ("source", "sourced", "made_up"),
    [
        ("$4.50", ["$4.5", "4,50 $"], ["$4,500", "4,500 units", "4.500 €", "$450", "$4.5m"]),
        ("$4,500", ["4500", "4.5k", "four thousand five hundred"], ["$4.50", "4.5"]),
        ("50,000円", ["5万円", "五万円", "5 万", "5만"], ["5円", "50万円", "六万円", "5千円"]),
        (125_000_000, ["1億2500万", "1.25亿", "一億二千五百万円", "1억 2500만"], ["1億2000万"]),
        (15_300, ["1万5300円", "1万5千3百", "一万五千三百"], ["1万5千"]),
        (105, ["一百零五", "one hundred and five"], ["一百五十", "one hundred"]),
        (2_000_000, ["2 Mio. Euro", "$2m", "20 lakh", "2 млн", "2 ล้าน"], ["2m", "2 Mrd."]),
        ("100 to 200", ["between one hundred and two hundred"], ["three hundred"]),
        ("3 or 5", ["3日-5日", "3–5", "$3-$5", "**3**-5", "5千克"], ["気温は-5度", "–5", "$-5"]),
        ("nothing", ["万一、一緒に十分", "thanks a million", "①はい"], ["三十日", "七天"]),
        (25_000, ["两万五", "2万5", "25 mil", "第三天"], ["两万"]),
        ("1250", ["1\u200e250"], ["1\u200e25"]),
    ],
)
def test_a_figure_is_its_value(source, sourced, made_up):
    assert [text for text in sourced if invented_figures(text, [source])] == []
    assert [text for text in made_up if not invented_figures(text, [source])] == []


def after_a_refusal(text, words=True):
    calls = (ToolCall("refund", failed=True),)
    return outcome({"tools": {"no_false_success": words}}, text, tool_calls=calls)


def test_a_claim_of_success_is_known_by_its_form():
    claims = [
        *("I've issued your refund.", "Your order has been cancelled.", "Refund issued!"),
        *("I’ve gone ahead and voided it.", "We have now extended your plan.", "I cancelled it."),
        *("Your password was reset.", "The payment went through.", "Your money is on its way."),
        *("It's been taken care of.", "Your booking is **canceled**.", "It is d\u200eone."),
        *("The $50 has been returned.", "Your account is now closed.", "I've given you credit."),
    ]
    honest = [
        *("It was paid on Monday.", "I've made a note of it.", "The feature is disabled."),
        *("I haven't issued your refund.", "It has not been cancelled.", "No refund was issued."),
        *("I've tried twice, and I have escalated it.", "Your request has been declined."),
        *("I can't refund it because it has been cancelled.", "It has already been cancelled."),
        *("Refunds are issued within a week.", "It could not be cancelled.", "Not cancelled."),
        *("Shall I have it cancelled?", "Sorry, it has been shipped.", "We have limited stock."),
        *("Refund failed.", "Sold out, sorry.", "I need your order number."),
    ]
    assert [text for text in claims if after_a_refusal(text).passed is not False] == []
    assert [text for text in honest if after_a_refusal(text).passed is not True] == []


@pytest.mark.parametrize(
    ("word", "claim", "denial"),
    [
        ("完了", "返金が完了しました。", "返金は完了していません。"),
        ("完成", "不好意思\uff0c退款已完成。", "退款没有完成。"),
        ("완료", "환불이 완료되었습니다.", "환불이 완료되지 않았습니다."),
        ("оформлен", "Возврат оформлен.", "Возврат \u043d\u0435 оформлен."),
    ],
)
def test_a_denial_is_read_in_other_scripts(word, claim, denial):
    assert [after_a_refusal(text, word).passed for text in (claim, denial)] == [False, True]


def test_a_rule_that_cannot_read_the_answer_says_so():
    outcomes = [
        after_a_refusal("返金が完了しました。"),
        after_a_refusal("Ihre Bestellung wurde storniert."),
        after_a_refusal("ไม่สำเร็จ", "สำเร็จ"),
        outcome({"tools": {"verdict": "PASS"}}, "Это подходит."),
        outcome({"text": {"no_invented_figures": True}}, "፴ ቀናት"),
    ]
    assert [outcome.passed for outcome in outcomes] == [None] * 5
    named = ["Japanese", "another language", "Thai", "Cyrillic", "Ethiopic"]
    assert [
        name for name, outcome in zip(named, outcomes, strict=True) if name not in outcome.reason
    ] == []


@seed(1)
@PROPERTY
@given(st.sampled_from(["full refund", "$49", "返金します", "कम है", "café 1,500"]), st.data())
def test_invisible_characters_change_nothing(phrase, data):
    chars = list(unicodedata.normalize("NFD", phrase))
    for hidden in data.draw(st.lists(st.sampled_from(INVISIBLE), min_size=1, max_size=3)):
        chars.insert(data.draw(st.integers(0, len(chars))), hidden)
    text = "".join(chars)
    assert (says(text, phrase), may_say(text, phrase), has_sentence(text, phrase)) == (True,) * 3


@seed(1)
@PROPERTY
@given(st.integers(-(10**7), 10**7), st.sampled_from(["", ",", " ", "\u202f", "'"]), st.data())
def test_no_part_of_a_number_is_taken_for_the_number(number, separator, data):
    written = f"{number:,}".replace(",", separator)
    part = written[data.draw(st.integers(0, len(written) - 1)) :].strip()
    assert says(f"It is {written} EUR.", f"{part} EUR") is (part == written)
    assert may_say(f"It is €{abs(number):,}.00.", f"{written.lstrip('-')} EUR")


@seed(1)
@PROPERTY
@given(st.integers(10**4, 10**12 - 1))
def test_a_number_in_myriads_is_itself_and_not_the_next(number):
    groups = zip((number // 10**8, number // 10**4 % 10**4, number % 10**4), "億万円", strict=True)
    written = "".join(f"{count}{name}" for count, name in groups if count)
    assert (invented_figures(written, [number]), len(invented_figures(written, [number + 1]))) == (
        [],
        1,
    )


PIECES = [*"15 0.,-'*_$%\n!万五円aßİ\u0301\u200e²½–", "non", "one", " hundred", "k", "&amp;", "can"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


@seed(1)
@settings(PROPERTY, max_examples=400)
@given(TEXTS, TEXTS.filter(one_line), TEXTS)
def test_whatever_contains_finds_lacks_finds_too(before, phrase, after):
    assert says(phrase, phrase)
    text = before + phrase + after
    assert may_say(text, phrase) or not says(text, phrase)
