"""Dates are days since 1970. Those with a time zone count in UTC, and show the time of their own clock."""

import datetime
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pytulpa.formula.values import Value, as_moments, in_days


def wall_clock(value: Value) -> Value:
    """Give the dates that the column's own clock shows, with no zone."""
    if value.kind != "date" or value.zone is None:
        return value
    shown = as_moments(value.data).tz_localize("UTC").tz_convert(value.zone).tz_localize(None)
    return replace(value, data=in_days(shown), zone=None)


def on_clock(value: Value, zone: datetime.tzinfo | None) -> Value:
    """Put dates in a zone. Plain ones are read on its clock, and zoned ones stay the moments they are."""
    if zone is None:
        return wall_clock(value)
    if value.zone is not None:
        return replace(value, zone=zone)
    summer = np.ones(len(value.data), bool)
    moments = as_moments(value.data).tz_localize(zone, ambiguous=summer, nonexistent="shift_forward")
    return replace(value, data=in_days(moments.tz_convert(None)), zone=zone)


def on_one_clock(values: Sequence[Value]) -> list[Value]:
    """Beside a plain date, or text that names one, a zoned date is what its own clock shows."""
    if any(value.has_levels or (value.kind == "date" and value.zone is None) for value in values):
        return [wall_clock(value) for value in values]
    return list(values)
