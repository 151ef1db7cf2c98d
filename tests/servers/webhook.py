"""An application's endpoint on loopback. `reply` is a body, a response, or a function to one."""

import json

from tests.servers.loopback import LoopbackServer, Raw, Reset, Stall, Torn


class Webhook(LoopbackServer):
    def __init__(self, reply="ok"):
        super().__init__()
        self.reply = reply
        self.requests = []
        self.url = f"{self.origin}/staging/hook"

    @property
    def bodies(self):
        return [json.loads(request.content) for request in self.requests]

    def handle(self, incoming):
        self.requests.append(incoming)
        reply = self.reply(json.loads(incoming.content)) if callable(self.reply) else self.reply
        return reply if isinstance(reply, Raw | Reset | Stall | Torn) else Raw(reply)
