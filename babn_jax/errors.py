"""The one exception whose message is written for the user."""


class BabnError(Exception):
    """Something the user can put right. The command line prints it without a traceback."""
