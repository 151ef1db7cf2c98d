"""Messages that fit Slack's limits, and their delivery."""

from cleargate.reports.slack.delivery import Delivery, carries_files, is_set_up, post
from cleargate.reports.slack.message import File, Item, Message

__all__ = ["Delivery", "File", "Item", "Message", "carries_files", "is_set_up", "post"]
