"""A package, so that its browser closes when its last test is over."""
