import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cleargate.errors import InputError
from cleargate.files.text import encoding_of, read_blocks, read_text

WESTERN = [
    "café",
    "Straße",
    "5€",
    "“ok”",
    "it’s",
    "–",
    "½",
    "°C",
    "BMW",
    "id",
    "42",
    "{x}",
    "+AGE-",
]
WORDS = [*WESTERN, "日本語", "Привет", "😊", "Łódź", "\x1b[0m", '<meta charset="cp1252">']
MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


def texts(words):
    return st.lists(st.sampled_from(words), min_size=1, max_size=30).map(" ".join)


def both_ways(folder, data):
    """The text, which the whole-file reader and the streaming one must agree on."""
    (folder / "text").write_bytes(data)
    text = read_text(folder / "text")
    assert b"".join(read_blocks(io.BytesIO(data), "text")).decode() == text + "\n"
    return text


@settings(derandomize=True, deadline=None)
@given(texts(WORDS), st.sampled_from(MARKED))
def test_unicode_is_read_however_short(tmp_path_factory, text, encoding):
    folder = tmp_path_factory.getbasetemp()
    assert both_ways(folder, text.encode()) == text
    assert both_ways(folder, f"\ufeff{text}".encode(encoding)) == text


@settings(derandomize=True, deadline=None)
@given(texts(WESTERN))
def test_windows_1252_is_read_however_short(tmp_path_factory, text):
    assert both_ways(tmp_path_factory.getbasetemp(), text.encode("cp1252")) == text


@pytest.mark.parametrize("encoding", MARKED[1:])
@pytest.mark.parametrize("text", ["id,note\n1,café 😊", json.dumps({"a": [1, 2.5]}), "1,2\n3,4"])
def test_utf_16_and_32_need_no_byte_order_mark(tmp_path, text, encoding):
    assert both_ways(tmp_path, text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("shift", range(4))
def test_a_stream_is_recognised_wherever_its_characters_fall(tmp_path, encoding, shift):
    text = "x" * shift + "id,note 😊😊😊\n" * 600 + "end"
    assert both_ways(tmp_path, text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("café\n".encode() + "thé\n".encode("cp1252"), "line 2 is not valid UTF-8"),
        ("\ufeffid\nné\n".encode() + b"\xc3", "line 3 is not valid UTF-8"),
        ("id,note\n".encode("utf-16") + b"\x00\xd8a\x00", "not valid UTF"),
        (b"id\n\x81", "line 2 is not valid UTF-8"),
    ],
)
def test_damaged_text_is_refused_and_not_garbled(tmp_path, data, cause):
    (tmp_path / "text").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path / "text")
    with pytest.raises(InputError, match=cause):
        list(read_blocks(io.BytesIO(data), "text"))


@pytest.mark.parametrize("data", [b"", b"- id: a\n", b"#$%^&*" * 50])
def test_ascii_counts_as_utf_8_so_that_added_text_is(data):
    assert encoding_of(data) == "utf_8"
