"""The error that firstpose raises for its users' faults."""


class InputError(ValueError):
    """An argument, image or file cannot be used. The message names the cause, and is fit to show to a user.

    Any other exception, a plain `ValueError` included, is a fault in firstpose or in the machine.
    """
