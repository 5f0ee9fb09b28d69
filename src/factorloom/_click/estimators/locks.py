"""A lock for each estimator, so that threads which train it lose none of each other's rows."""

import os
import threading
import weakref

# Kept outside the estimators, which must be picklable and hold only their parameters until they are fitted.
_locks: "weakref.WeakKeyDictionary[object, threading.RLock]" = weakref.WeakKeyDictionary()


def lock_of(estimator: object) -> threading.RLock:
    return _locks.setdefault(estimator, threading.RLock())


if hasattr(os, "register_at_fork"):  # The threads that hold locks do not exist in the child.
    os.register_at_fork(after_in_child=_locks.clear)
