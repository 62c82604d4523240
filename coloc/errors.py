"""Failures whose message is meant for the user."""


class ColocError(Exception):
    """A problem that the user can fix; the message names its cause."""


class UnreadableImage(ColocError):
    """One image cannot be used. The others still can."""
