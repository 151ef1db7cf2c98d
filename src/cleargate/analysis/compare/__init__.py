"""One suite over several models or prompt versions."""
