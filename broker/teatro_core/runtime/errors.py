"""Errors meant for the user. Each names its cause and the way out, and carries the command's exit code."""


class TeatroError(Exception):
    """Something failed."""

    exit_code = 1


class UsageError(TeatroError):
    """A flag, an input or a setting is wrong."""

    exit_code = 3


class NotFoundError(TeatroError):
    """What was named does not exist."""

    exit_code = 4


class RequestCancelledError(TeatroError):
    """Teatro was stopped, or someone cancelled the request."""

    exit_code = 130
