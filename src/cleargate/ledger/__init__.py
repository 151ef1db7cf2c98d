"""What was deployed, announced, blocked, approved and held, as one snapshot of the store."""

from cleargate.ledger.snapshot import Ledger

__all__ = ["Ledger"]
