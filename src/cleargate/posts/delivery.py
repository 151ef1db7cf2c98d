"""Posts a message as the settings say. Whatever goes wrong is a warning: the verdict stands."""

from typing import TYPE_CHECKING

from cleargate.credentials import Environment
from cleargate.model.value import value_class
from cleargate.redaction import hide

if TYPE_CHECKING:
    from cleargate.posts.senders import Bot, Webhook
    from cleargate.reports.slack import Message

_NOT_SET_UP = (
    "Slack is not set up: to post, set SLACK_WEBHOOK_URL, or SLACK_BOT_TOKEN and SLACK_CHANNEL."
)


@value_class
class Delivery:
    posted: bool
    line: str
    """For the user. It holds no secret, and starts with "Warning" if anything went wrong."""
    is_wanted: bool = True
    """False if no setting asks for posts."""

    @property
    def news(self) -> str:
        """The line for a terminal, which need not say on every run that Slack is not used."""
        return self.line if self.is_wanted else ""


def is_set_up(environment: Environment) -> bool:
    return bool(environment.get("SLACK_WEBHOOK_URL")) or carries_files(environment)


def carries_files(environment: Environment) -> bool:
    """Whether posts can have files. Only a bot can upload, so a webhook needs none made."""
    return bool(environment.get("SLACK_BOT_TOKEN") and environment.get("SLACK_CHANNEL"))


def undelivered(environment: Environment) -> Delivery:
    """Returns the delivery that says which setting is missing, where Slack is not set up."""
    token, channel = environment.get("SLACK_BOT_TOKEN"), environment.get("SLACK_CHANNEL")
    if not token and not channel:
        return Delivery(False, _NOT_SET_UP, is_wanted=False)
    missing = "SLACK_CHANNEL" if token else "SLACK_BOT_TOKEN"
    return Delivery(False, f"Warning: nothing was posted to Slack, as {missing} is not set.")


def post(message: "Message", environment: Environment) -> Delivery:
    """Posts the message, and never raises. It blocks. A bot with a channel wins over a webhook."""
    token, channel = environment.get("SLACK_BOT_TOKEN"), environment.get("SLACK_CHANNEL")
    webhook = environment.get("SLACK_WEBHOOK_URL")
    if not is_set_up(environment):
        return undelivered(environment)

    from cleargate.posts.senders import Bot, Undelivered, Webhook

    try:
        if token and channel:
            return _deliver(message, Bot(token, channel, environment.get("SLACK_API_URL")))
        assert webhook
        hide(webhook.rstrip("/").rpartition("/")[2])  # its last part alone is the secret
        return _deliver(message, Webhook(webhook))
    except Undelivered as fault:
        return Delivery(False, f"Warning: nothing was posted to Slack: {fault}")


def _deliver(message: "Message", sender: "Bot | Webhook") -> Delivery:
    from cleargate.posts.senders import Bot, Undelivered

    try:
        sender.send(message.short(), message.blocks())
    except Undelivered as fault:
        if not fault.refused:
            raise
        sender.send(message.short(), None)
        return Delivery(True, f"Warning: Slack got only a short message, after this: {fault}")
    missing = []
    if isinstance(sender, Bot):
        try:
            if details := message.thread():
                sender.send("Details", details)
        except Undelivered as fault:
            missing.append(f"the details: {fault}")
        try:
            if message.file:
                sender.upload(message.file)
        except Undelivered as fault:
            missing.append(f"the file: {fault}")
    if missing:
        return Delivery(True, f"Warning: posted to Slack without {' And without '.join(missing)}")
    return Delivery(True, "Posted to Slack.")
