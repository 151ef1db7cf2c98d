"""Each module makes the reports of one kind of work. A view may read the store."""
