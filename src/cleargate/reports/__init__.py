"""Renders results for people and programs. A report computes nothing."""
