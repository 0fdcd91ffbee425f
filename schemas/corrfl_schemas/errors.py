"""The one error that is the user's to mend."""


class InputError(Exception):
    """Bad data, options or surroundings. Its text names the cause and the cure; commands exit with 2."""
