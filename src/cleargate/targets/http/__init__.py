"""POST requests to one address, paced and retried. Nothing here knows about models."""

from cleargate.targets.http.address import Address
from cleargate.targets.http.client import Client
from cleargate.targets.http.response import NoAnswer, Response, Retry, clean

__all__ = ["Address", "Client", "NoAnswer", "Response", "Retry", "clean"]
