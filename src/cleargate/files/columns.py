"""Rewrites the text in a table of columns."""

from collections.abc import Callable

import pyarrow as pa


def with_texts(table: pa.Table, rewrite: Callable[[str, str], str]) -> pa.Table:
    """Returns the table with every text rewritten, given its column's name and the text. It is the
    same object if none changed."""
    for number, column in enumerate(table.schema):
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if not (pa.types.is_string(kind) or pa.types.is_large_string(kind)):
            continue
        texts = table.column(number).to_pylist()
        rewritten = [text and rewrite(column.name, text) for text in texts]
        if rewritten != texts:
            table = table.set_column(number, column, pa.array(rewritten, kind).cast(column.type))
    return table
