"""What a package imports to add a provider or a kind of check. These names are public."""

from cleargate.suite.checks.check import CheckContext
from cleargate.suite.checks.rules import Fault, Rules
from cleargate.targets.models.anthropic import Anthropic
from cleargate.targets.models.dialect import Completion
from cleargate.targets.models.openai import OpenAI
from cleargate.targets.models.protocol import Chat

__all__ = ["Anthropic", "Chat", "CheckContext", "Completion", "Fault", "OpenAI", "Rules"]
