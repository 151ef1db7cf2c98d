"""Measures a suite or its target: wobble, drill, compare and the trial of a judge."""
