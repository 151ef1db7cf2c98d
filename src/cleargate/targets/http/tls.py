"""The certificates that httpx trusts."""

import os
import ssl
import sys
from functools import cache

from cleargate.errors import InputError


@cache
def tls_context() -> ssl.SSLContext:
    """Trusts the certificates in SSL_CERT_FILE or SSL_CERT_DIR, or else those of the system.

    It is shared, because loading certificates takes far longer than a request.
    """
    try:
        if file := os.environ.get("SSL_CERT_FILE"):
            return ssl.create_default_context(cafile=file)
        if folder := os.environ.get("SSL_CERT_DIR"):
            return ssl.create_default_context(capath=folder)
    except OSError as error:
        fix = "Point SSL_CERT_FILE at a PEM file, or unset it."
        raise InputError(f"the trusted certificates cannot be loaded: {error}", fix) from None
    # On Linux, truststore would load every certificate again for each connection.
    paths = ssl.get_default_verify_paths()
    if sys.platform == "linux" and paths.cafile:
        return ssl.create_default_context(cafile=paths.cafile, capath=paths.capath)
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
