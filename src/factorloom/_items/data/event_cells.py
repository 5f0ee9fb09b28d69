"""The columns of a table of events, each converted according to its role."""

import contextlib
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from factorloom._items.data.times import TimeColumn, basket_times, order_ranks, read_times
from factorloom._recommend.reading.cells import CodedIds, coded_ids
from factorloom._runtime.wording import Message
from factorloom._tables import Batch, to_numbers
from factorloom._tables.roles import ColumnRoles, how_to_name
from factorloom.errors import InputError


class EventCells:
    """Some events as they were written. A column is converted on first use, or None if absent.

    For a later table, `fit_has_calendar` says whether the fit's times were dates or positions.
    """

    def __init__(
        self, batch: Batch, roles: ColumnRoles, fit_has_calendar: bool | None = None
    ) -> None:
        self.batch = batch
        self.roles = roles
        self._fit_has_calendar = fit_has_calendar

    def __len__(self) -> int:
        return self.batch.cells.height

    def filter(self, keep: np.ndarray) -> "EventCells":
        return EventCells(self.batch.filter(keep), self.roles, self._fit_has_calendar)

    @cached_property
    def users(self) -> CodedIds:
        return coded_ids(self.batch, self.roles["user"])

    @cached_property
    def items(self) -> CodedIds:
        return coded_ids(self.batch, self.roles["item"])

    @cached_property
    def orders(self) -> CodedIds | None:
        return self._optional_ids("order")

    @cached_property
    def event_types(self) -> CodedIds | None:
        return self._optional_ids("event")

    @cached_property
    def ratings(self) -> np.ndarray | None:
        return self._optional_numbers("rating")

    @cached_property
    def quantities(self) -> np.ndarray | None:
        """The column with the role `weight`."""
        return self._optional_numbers("weight")

    @cached_property
    def written_times(self) -> TimeColumn | None:
        """The time column. It counts as absent if all its cells are empty."""
        if "time" not in self.roles or not len(self):
            return None
        with _advice_to_turn_off("time"):
            times = read_times(self.batch, self.roles["time"], self._fit_has_calendar)
        return None if np.isnan(times.values).all() else times

    @cached_property
    def times(self) -> np.ndarray | None:
        """Each event's time, which is the earliest of its order's."""
        if self.written_times is None:
            return None
        if self.orders is None:
            return self.written_times.values
        return basket_times(self.written_times.values, self.users, self.orders)

    @cached_property
    def order_ranks(self) -> np.ndarray | None:
        """The rank of each event's order. It stands in for the time where there is none."""
        if self.orders is None or self.orders.is_missing().all():
            return None
        return order_ranks(self.orders)

    def _optional_ids(self, role: str) -> CodedIds | None:
        return coded_ids(self.batch, self.roles[role]) if role in self.roles else None

    def _optional_numbers(self, role: str) -> np.ndarray | None:
        if role not in self.roles:
            return None
        with _advice_to_turn_off(role):
            return to_numbers(self.batch, self.roles[role])


@contextlib.contextmanager
def _advice_to_turn_off(role: str) -> Iterator[None]:
    """A column that cannot be read may have got its role from a wrong guess."""
    try:
        yield
    except InputError as error:
        raise InputError(
            Message(
                "{error}. To do without this column, pass {turn_off}",
                error=error,
                turn_off=how_to_name(role, ""),
            )
        ) from None
