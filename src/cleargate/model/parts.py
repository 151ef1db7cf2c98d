"""The parts of a message's content, in words that suit every provider.

A message's `content` is text, or a list of these. Each dialect sends them in its own form.
"""

import base64
from dataclasses import field
from typing import Any

from cleargate.model.value import value_class

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""The kinds of image that every provider takes."""


@value_class
class TextPart:
    text: str
    cache_control: dict[str, Any] | None = None
    """Ends a prefix that the provider may cache. It is written as `{"type": "ephemeral"}`."""


@value_class
class _Binary:
    media_type: str
    data: bytes = field(repr=False)

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


@value_class
class ImagePart(_Binary):
    detail: str | None = None
    """How closely an OpenAI model looks at it, such as `low`."""


@value_class
class FilePart(_Binary):
    """A document, such as a PDF."""

    name: str = "file.pdf"


Part = TextPart | ImagePart | FilePart


def text_of(content: Any) -> str:
    """Returns the text of a message's content, without its images and files."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        return ""
    return "".join(part.text for part in content if isinstance(part, TextPart))
