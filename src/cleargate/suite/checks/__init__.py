"""The kinds of check that a suite can put to an answer."""
