"""Measures a suite or its target: blame, wobble, drill, compare and the trial of a judge."""
