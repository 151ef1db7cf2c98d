"""Messages that fit Slack's limits, and their delivery."""

from cleargate.slack.delivery import Delivery, post
from cleargate.slack.message import File, Item, Message

__all__ = ["Delivery", "File", "Item", "Message", "post"]
