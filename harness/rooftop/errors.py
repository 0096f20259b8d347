"""Error classes, grouped by what the user does next."""


class RooftopError(Exception):
    """An error that the user can correct. The message names the cause."""


class InputError(RooftopError):
    """An input file or a setting is invalid. Exit status 2."""


class StorageError(RooftopError):
    """A run directory is corrupt or cannot be written. Exit status 1."""
