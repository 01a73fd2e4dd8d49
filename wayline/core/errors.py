"""Errors whose message is written for the user: it names the cause and ends in a remedy."""


class WaylineError(Exception):
    """Shown to the user as one message, with no traceback."""
