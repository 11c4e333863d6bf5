"""Run `python -m budmem` with the calendar stopped at noon of a day: `at_noon.py 2026-12-28 status
--json`.

The frozen store has fixed dates, so what is recent, old or stale in it would otherwise change from
day to day.
"""

import datetime
import runpy
import sys

_date, _datetime = datetime.date, datetime.datetime
_NOON = _datetime.fromisoformat(f"{sys.argv.pop(1)}T12:00")


class _StandIn(type):
    """Makes and recognises instances of the real class, which is the one that libraries know."""

    def __call__(cls, *arguments, **options):
        return cls.__base__(*arguments, **options)

    def __instancecheck__(cls, instance):
        return isinstance(instance, cls.__base__)


class _Date(_date, metaclass=_StandIn):
    @classmethod
    def today(cls):
        return _NOON.date()


class _Datetime(_datetime, metaclass=_StandIn):
    @classmethod
    def now(cls, tz=None):
        return _NOON.astimezone(tz) if tz else _NOON


datetime.date, datetime.datetime = _Date, _Datetime
runpy.run_module("budmem", run_name="__main__", alter_sys=True)
