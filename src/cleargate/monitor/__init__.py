"""Watches production: weekly drift, human review, holds and status."""
