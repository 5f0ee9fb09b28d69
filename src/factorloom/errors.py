"""The errors and warnings that users see."""

__all__ = [
    "ConflictError",
    "DriftError",
    "FactorloomError",
    "FactorloomWarning",
    "InputError",
    "MissingExtraError",
    "ModelFileError",
    "TrainingError",
]


class FactorloomError(Exception):
    """An error that the user can fix. The command prints its message and exits with status 2."""


class InputError(FactorloomError, ValueError):
    """A file, table or argument cannot be used as it is."""


class ModelFileError(InputError):
    """A model file is damaged, is not Factorloom's, or is newer than this release."""


class ConflictError(FactorloomError):
    """A model was not saved, because another writer has changed its file in the meantime."""


class DriftError(InputError):
    """With `strict`, continued training refused rows that are unlike those the model has seen.

    The command exits with status 3.
    """


class TrainingError(FactorloomError, RuntimeError):
    """Training diverged or collapsed."""


class MissingExtraError(FactorloomError, ImportError):
    """An optional dependency is not installed."""


class FactorloomWarning(UserWarning):
    """There is a result, but it is probably not what the user meant."""
