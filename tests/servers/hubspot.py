"""HubSpot's contact search on loopback, with the limits and silences of the real one."""

import json
import operator
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "pat-test-0123456789abcdef"
OPERATORS = {"GT": operator.gt, "GTE": operator.ge, "LT": operator.lt, "LTE": operator.le}


class HubSpot:
    """`contacts` are mappings of text, each with an `hs_object_id`. `labels` lists the properties.

    `faults` are (status, body) pairs that answer the next searches.
    """

    def __init__(self, contacts, labels, *, lists_properties=True):
        self.contacts = contacts
        self.labels = {"hs_object_id": "Record ID", **labels}
        self.lists_properties = lists_properties
        self.options = {}
        """By property: each option's label, by its value."""
        self.faults = []
        self.searches = []
        self._numbers = {}

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hubspot = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, method, path, authorization, body):
        if authorization != f"Bearer {TOKEN}":
            return 401, {"status": "error", "message": f"Credentials not found: {authorization}"}
        if (method, path) == ("GET", "/crm/v3/properties/contacts"):
            if not self.lists_properties:
                return 403, {"status": "error", "message": "This app lacks the scopes."}
            return 200, {"results": [self._property(name) for name in self.labels]}
        if (method, path) != ("POST", "/crm/v3/objects/contacts/search"):
            return 404, {"status": "error", "message": "Not found"}
        self.searches.append(search := json.loads(body))
        if self.faults:
            return self.faults.pop(0)
        try:
            return 200, self._search(**search)
        except (KeyError, TypeError, ValueError) as error:
            return 400, {"status": "error", "message": f"Invalid input: {error}"}

    def _property(self, name):
        options = [{"value": v, "label": s} for v, s in self.options.get(name, {}).items()]
        return {"name": name, "label": self.labels[name], "options": options}

    def _search(self, filterGroups, sorts=(), properties=(), limit=10, after=0):
        after = int(after)
        if limit > 200 or after + limit > 10_000 or len(sorts) > 1 or len(filterGroups) > 5:
            raise ValueError("past a limit of search")
        found = {}
        for group in filterGroups:
            passing = self.contacts
            for test in group["filters"]:
                name, holds = test["propertyName"], OPERATORS[test["operator"]]
                bound = int(test["value"])  # a date is epoch milliseconds
                passing = [
                    c for c in passing if c.get(name) and holds(self._number(c[name]), bound)
                ]
            found |= {contact["hs_object_id"]: contact for contact in passing}
        found = list(found.values())
        for order in sorts:
            name, backward = order["propertyName"], order["direction"] == "DESCENDING"
            found.sort(key=lambda contact: self._number(contact[name]), reverse=backward)
        known = [name for name in properties if name in self.labels]
        page = {
            "total": len(found),
            "results": [
                {
                    "id": contact["hs_object_id"],
                    "properties": {name: contact.get(name) for name in known},
                }
                for contact in found[after : after + limit]
            ],
        }
        more = after + limit < len(found)
        return page | ({"paging": {"next": {"after": str(after + limit)}}} if more else {})

    def _number(self, text):
        if text not in self._numbers:
            is_time = not text.isdigit()
            number = datetime.fromisoformat(text).timestamp() * 1000 if is_time else int(text)
            self._numbers[text] = number
        return self._numbers[text]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        authorization = self.headers.get("Authorization")
        status, answer = self.server.hubspot.answer(self.command, self.path, authorization, body)
        data = answer.encode() if isinstance(answer, str) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass
