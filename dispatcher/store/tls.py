"""TLS connections that accept a private authority, and a certificate for a name in the URL."""

import inspect
import ssl
from collections.abc import Mapping
from typing import Any

from redis.asyncio.connection import SSLConnection

# Where redis-py has this option it may share one context among connections, which is not ours.
_CAN_EXCLUDE_FLAGS = "ssl_exclude_verify_flags" in inspect.signature(SSLConnection).parameters


class TlsConnection(SSLConnection):
    """Python 3.13 wants extensions that `openssl req -x509` and some clouds leave out.

    An authority that the user has named is checked as it was until then.
    """

    def __init__(self, *, certified_as: str | None = None, **options: Any) -> None:
        """`certified_as` is the name to look for in the certificate, if it is not the host."""
        self._certified_as = certified_as
        is_private = any(options.get(f"ssl_ca_{kind}") for kind in ("certs", "data", "path"))
        if is_private and _CAN_EXCLUDE_FLAGS:
            options.setdefault("ssl_exclude_verify_flags", [ssl.VERIFY_X509_STRICT])
        self._must_relax = is_private and not _CAN_EXCLUDE_FLAGS
        super().__init__(**options)

    def _connection_arguments(self) -> Mapping[str, Any]:
        arguments = dict(super()._connection_arguments())
        if self._must_relax:
            arguments["ssl"].verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self._certified_as:
            arguments["server_hostname"] = self._certified_as
        return arguments


def is_untrusted(error: Exception) -> bool:
    """redis-py keeps only the text of such an error."""
    return "CERTIFICATE_VERIFY_FAILED" in str(error)


def is_for_another_host(error: Exception) -> bool:
    return is_untrusted(error) and "mismatch, certificate is not valid for" in str(error)
