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
    """A fault that the user can mend. The command prints its message and exits with status 2."""


class InputError(FactorloomError, ValueError):
    """A file, table or argument cannot be used as it is."""


class ModelFileError(InputError):
    """A model file is damaged, foreign, or newer than this release."""


class ConflictError(FactorloomError):
    """A model was not saved, because another writer has changed its file in the meantime."""


class DriftError(InputError):
    """With `strict`, continued training refused rows that are unlike the model's history. The command exits with 3."""


class TrainingError(FactorloomError, RuntimeError):
    """Training diverged or collapsed."""


class MissingExtraError(FactorloomError, ImportError):
    """An optional dependency is not installed."""


class FactorloomWarning(UserWarning):
    """The result stands, but is probably not what was meant."""
