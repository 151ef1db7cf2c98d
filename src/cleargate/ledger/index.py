"""Reads all the records of one kind in about the time that a few take.

A record never changes, so the store keeps a copy of all that have been read in one file. That index
is only a cache: any command may write a newer one, and it is safe to delete.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

from cleargate.errors import CleargateError
from cleargate.limits import MB
from cleargate.model.record import Record, new_id
from cleargate.store import Store

INDEXES = "indexes"
_MOST_RECORDS = 16  # that are read singly before a new index is worth its writing
_MOST_BYTES = MB

R = TypeVar("R", bound=Record)


class _Index(Record, Generic[R]):
    records: dict[str, R]


def read_all(
    store: Store, kind: str, model: type[R], names: Sequence[str], known: Mapping[str, R] = {}
) -> dict[str, R]:
    """Returns the records of these names, in their order. `known` ones are not read."""
    indexes = [name for name in store.names(INDEXES) if name.startswith(f"{kind}.")]
    records = {**_indexed(store, indexes, model), **known}
    unread = [name for name in names if name not in records]
    size = 0
    for name in unread:
        if data := store.get_bytes(kind, f"{name}.json"):
            records[name] = store.parsed(data, kind, name, model)
            size += len(data)
    records = {name: records[name] for name in names if name in records}
    if len(unread) >= _MOST_RECORDS or size >= _MOST_BYTES:
        with suppress(CleargateError):  # a store that may only be read is merely slower
            index = _index_of(model).model_construct(records=records)
            store.put(INDEXES, f"{kind}.{new_id()}", index)
            for name in indexes:
                store.discard(INDEXES, name)
    return records


def _index_of(model: type[R]) -> type[_Index[R]]:
    return _Index[model]  # type: ignore[valid-type]


def _indexed(store: Store, indexes: Sequence[str], model: type[R]) -> Mapping[str, R]:
    """Returns the records in the newest index; none if that is damaged, or was just replaced."""
    with suppress(CleargateError):
        if indexes and (index := store.get(INDEXES, indexes[-1], _index_of(model))):
            return index.records
    return {}
