"""Each module makes the report of one kind of result. A view may read the store."""
