"""Shadow runs: a candidate on logged inputs, beside fresh draws of the live version."""
