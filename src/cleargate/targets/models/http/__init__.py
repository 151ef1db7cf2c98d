"""POST requests to one address, paced and retried. Nothing here knows about models."""

from cleargate.targets.models.http.address import Address
from cleargate.targets.models.http.client import Client
from cleargate.targets.models.http.response import NoAnswer, Response, Retry, clean

__all__ = ["Address", "Client", "NoAnswer", "Response", "Retry", "clean"]
