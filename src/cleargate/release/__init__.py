"""Moves a version toward production: its baseline, its blocks, its approvals and its deploy."""
