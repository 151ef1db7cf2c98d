"""A view makes a `Report` of a result, and a format renders any report.

Nothing here runs or posts.
"""
