"""Whose certificates we trust. `toolweir connect` uses it too, so it must not import Django."""

import os
import re
import ssl
from functools import lru_cache
from pathlib import Path

from registry.upstreams.faults import Fault

ADVICE = "If a private authority signed its certificate, name that authority's in TOOLWEIR_CA_FILE."
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def authority_file() -> str:
    written = os.environ.get("TOOLWEIR_CA_FILE", "").strip()
    return written and str(Path(written).expanduser().absolute())


def new_context() -> ssl.SSLContext:
    """Trusts the system's authorities and those in TOOLWEIR_CA_FILE, alike on every Python. Raises OSError."""
    context = ssl.create_default_context()
    # Python 3.13 turned both on. The first refuses company authorities that browsers take, such as one with no
    # keyUsage. The second lets an intermediate authority be the one that is trusted.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if path := authority_file():
        try:
            data = Path(path).read_bytes()
            # Bundles come with comments in any encoding, and Windows exports DER.
            context.load_verify_locations(cadata=b"\n".join(_PEM.findall(data)).decode("ascii") or data)
        except (OSError, ValueError) as error:
            cause = "holds no certificate" if isinstance(error, ssl.SSLError | ValueError) else "cannot be read"
            raise OSError(f"TOOLWEIR_CA_FILE is {path}, which {cause}. Name a file in PEM or DER form.") from None
    return context


def https_context() -> ssl.SSLContext:
    """Shared, because loading the authorities takes tens of milliseconds."""
    try:
        return _https_context(authority_file())
    except OSError as error:
        raise Fault("could not be reached securely", detail=str(error)) from None


@lru_cache(maxsize=1)
def _https_context(_file: str) -> ssl.SSLContext:
    context = new_context()
    context.set_alpn_protocols(["http/1.1"])
    return context
