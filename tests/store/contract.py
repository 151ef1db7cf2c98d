"""What every store must do. A subclass gives the fixture `blobs`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cleargate.errors import InputError
from cleargate.model.record import Record, new_id
from cleargate.store import Store

HOSTILE = ["../up", "..", ".", "", "/etc/x", "a/b", "a\\b", "%2F", ".hidden", "a\0b", "é ☃?#+&"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=6,
)


class Note(Record):
    text: str = ""
    number: float = 0
    at: datetime | None = None
    more: object = None


class Contract:
    @pytest.fixture
    def store(self, blobs, tmp_path):
        return Store(blobs, "shop", tmp_path / "local")

    def test_a_record_comes_back_as_it_was(self, store):
        notes = st.builds(
            Note,
            text=st.text(),
            number=st.floats(allow_nan=False, allow_infinity=False),
            at=st.datetimes(timezones=st.just(UTC)),
            more=JSON,
        )

        @settings(
            max_examples=40,
            derandomize=True,
            deadline=None,
            database=None,
            suppress_health_check=[HealthCheck.too_slow],
        )
        @given(st.text(max_size=15), notes)
        def round_trip(name, note):
            kind = new_id()
            assert store.put(kind, name, note)
            assert store.names(kind) == [name]
            assert store.get(kind, name, Note) == note

        round_trip()

    def test_what_is_absent_is_none(self, store):
        assert store.names("notes") == []
        assert store.get("notes", "a", Note) is None

    def test_a_record_is_written_once(self, store):
        assert store.put("notes", "a", Note(text="first"))
        assert not store.put("notes", "a", Note(text="second"))
        assert store.get("notes", "a", Note).text == "first"

    def test_one_of_many_writers_wins_and_its_record_stays(self, store):
        together = threading.Barrier(6)

        def write(name, number):
            together.wait()
            return store.put("notes", name, Note(number=number))

        with ThreadPoolExecutor(6) as writers:
            for name in "abc":
                won = list(writers.map(write, name * 6, range(6)))
                assert won.count(True) == 1
                assert store.get("notes", name, Note).number == won.index(True)

    def test_names_are_sorted_and_of_one_kind_and_suite(self, store, blobs, tmp_path):
        for kind, name in (("notes", "b"), ("notes", "a"), ("notes/inner", "c"), ("notes2", "d")):
            store.put(kind, name, Note())
        Store(blobs, "other", tmp_path).put("notes", "e", Note())
        assert store.names("notes") == ["a", "b"]

    def test_no_name_leaves_its_folder(self, store, blobs):
        for name in HOSTILE:
            assert store.put("notes", name, Note(text=name))
        assert len(blobs.names("shop/notes")) == len(HOSTILE)
        assert {name: store.get("notes", name, Note).text for name in store.names("notes")} == {
            name: name for name in HOSTILE
        }

    def test_long_names(self, store, blobs, tmp_path):
        for suite in ("я" * 99 + "1", "я" * 99 + "2"):
            assert Store(blobs, suite, tmp_path).put("notes", "a", Note())
        assert store.get("notes", "x" * 300, Note) is None
        with pytest.raises(InputError, match="too long"):
            store.put("notes", "x" * 300, Note())

    @pytest.mark.parametrize("size", [0, 12_000_000])
    def test_bytes_are_kept_as_they_are_whatever_their_name(self, store, size):
        data = bytes(range(250)) * (size // 250)
        assert store.put_bytes("files", "a.gz", data)
        assert store.get_bytes("files", "a.gz") == data

    def test_a_newer_format_is_refused_by_name(self, store):
        store.put_bytes("notes", "a.json", b'{"format": 7, "text": []}')
        with pytest.raises(InputError, match=r"(?s)notes/a\.json: this is format 7.*Upgrade"):
            store.all("notes", Note)

    @pytest.mark.parametrize("data", [b"", b'{"text": "a', b"[]", b'{"text": 1}', b"\xff"])
    def test_a_damaged_record_is_named(self, store, data):
        store.put_bytes("notes", "a.json", data)
        with pytest.raises(InputError, match=r"notes/a\.json: the record is damaged"):
            store.get("notes", "a", Note)

    def test_discarding_takes_one_record_and_may_be_repeated(self, store):
        for name in "ab":
            store.put("notes", name, Note())
        store.discard("notes", "a")
        store.discard("notes", "a")
        assert store.names("notes") == ["b"]
