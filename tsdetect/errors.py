"""Errors that a user can cause and mend. Each message is one line: the cause, then the remedy."""


class TsdetectError(Exception):
    """Some input could not be processed."""

    exit_status = 1


class UsageError(TsdetectError):
    """An option or setting is wrong."""

    exit_status = 2
