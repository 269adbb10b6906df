"""Errors that a user can cause and mend. Each message is one line: the cause, then the remedy."""

import re


class TsdetectError(Exception):
    """Some input could not be processed."""

    exit_status = 1


class UsageError(TsdetectError):
    """An option or setting is wrong."""

    exit_status = 2


def without_secrets(url: str) -> str:
    """The scheme, host and port. Cameras and services take keys before the @, in the path and in
    the query, and people type them unescaped, which defeats a URL parser."""
    scheme = found.group() if (found := re.match(r"\s*[\w+]+://", url)) else ""
    login, _, rest = url.removeprefix(scheme).rpartition("@")
    address = re.match(r"(\[[\w:.%]+\]|[\w.-]+)(:\d+(?=[/?#]|$))?", rest)
    is_ambiguous = re.search(r"[/?#]", login)  # That @ may be the middle of a key.
    return scheme + (address.group() if address and not is_ambiguous else "...")
