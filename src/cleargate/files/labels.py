"""One spelling for a name that people and exports write in many ways."""

import re
import unicodedata

_GAPS = re.compile(r"[\s_\-\u2010-\u2015]+")
_AROUND_DOTS = re.compile(r"_?\._?")


def key(label: str) -> str:
    """`Record ID` is `record_id`, and `Input.Inquiry Text` is `input.inquiry_text`.

    Only case, spacing and Unicode form are dropped. Other signs stay, so that `<50` is not `>50`.
    """
    text = unicodedata.normalize("NFKC", label).casefold()
    if not text.isprintable():
        text = "".join(char for char in text if char.isprintable() or char.isspace())
    return _AROUND_DOTS.sub(".", _GAPS.sub("_", text)).strip("_").rstrip(".") or text.strip()
