"""Takes data out of the store: one text wherever it is, or whatever is old and not in use."""
