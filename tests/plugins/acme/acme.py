from cleargate.plugins import Fault, OpenAI, Rules


class Acme(OpenAI):
    base_url = "https://api.acme.invalid/v1"
    key_name = "ACME_API_KEY"

    def body(self, chat):
        return super().body(chat) | {"user": "acme"}


class Keyless(OpenAI):
    base_url = "https://api.acme.invalid/v1"


class FirstLine(Rules):
    """A careless check, which changes what it was given."""

    most: int

    def faults(self, context):
        context.output["why"] = context.output["why"].splitlines()[0]
        context.output = context.output["why"]
        if len(context.output) > self.most:
            yield Fault("most", "the first line is too long")


class WordCount(Rules):
    most: int

    def faults(self, context):
        words = len(context.answer.text.split())
        if words > self.most:
            yield Fault("most", f"the answer has {words} words")
