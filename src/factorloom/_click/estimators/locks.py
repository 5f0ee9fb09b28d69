"""A lock for each estimator, so that threads which train it lose none of each other's rows."""

import os
import threading
import weakref

# The locks are kept here because an estimator must be picklable, and may hold nothing but its
# parameters until it is fitted.
_locks: "weakref.WeakKeyDictionary[object, threading.RLock]" = weakref.WeakKeyDictionary()


def lock_of(estimator: object) -> threading.RLock:
    return _locks.setdefault(estimator, threading.RLock())


if hasattr(os, "register_at_fork"):  # A lock's owner does not exist in a forked child.
    os.register_at_fork(after_in_child=_locks.clear)
