"""`cleargate view`: pages over the store, for people, and its status, for programs."""
