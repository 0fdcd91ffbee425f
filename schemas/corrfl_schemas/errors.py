"""The error for all that the user can put right."""


class InputError(Exception):
    """Bad data, options or surroundings. Its text names the cause and the cure; commands exit with 2."""
