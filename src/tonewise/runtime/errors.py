"""The exceptions that Tonewise raises. Each message is one line that states the reason."""


class TonewiseError(Exception):
    """Base class of the errors that the user can correct."""


class UsageError(TonewiseError, ValueError):
    """An argument or setting is invalid."""


class InputError(TonewiseError):
    """A recording, or a file that describes recordings, cannot be read."""


class ModelError(TonewiseError):
    """A model cannot be downloaded, loaded or run."""
