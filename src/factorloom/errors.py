"""The errors and warnings that users see."""

__all__ = [
    "ConflictError",
    "DriftError",
    "FactorloomError",
    "FactorloomWarning",
    "InputError",
    "MissingExtraError",
    "ModelFileError",
    "StoreError",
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
    """Continued training refused a batch that looks broken, and left the model as it was.

    The command exits with status 3.
    """


class StoreError(FactorloomError):
    """A server's store cannot be read or written just now. Nothing in it was changed."""

    def __init__(self, message: str, is_full: bool = False) -> None:
        super().__init__(message)
        self.is_full = is_full


class TrainingError(FactorloomError, RuntimeError):
    """Training diverged or collapsed."""


class MissingExtraError(FactorloomError, ImportError):
    """An optional dependency is not installed."""


class FactorloomWarning(UserWarning):
    """There is a result, but it is probably not what the user meant."""
