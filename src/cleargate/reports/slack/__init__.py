"""Messages that fit Slack's limits, and their delivery."""

from cleargate.reports.slack.delivery import Delivery, carries_files, is_set_up, post
from cleargate.reports.slack.message import File, Item, Link, Message, Step

__all__ = [
    "Delivery",
    "File",
    "Item",
    "Link",
    "Message",
    "Step",
    "carries_files",
    "is_set_up",
    "post",
]
