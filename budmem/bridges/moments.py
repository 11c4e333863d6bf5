"""Between an entry's local date and time, and the timestamps of other tools."""

from datetime import UTC, datetime

from budmem.bridges.records import Record


def timestamp(record: Record | None = None) -> str:
    """When an entry was written, or else now. Noon stands for a time not known, being the same day most widely."""
    try:
        known = record and record["date"] and f"{record['date']}T{record['time'] or '12:00'}"
        return (datetime.fromisoformat(known) if known else datetime.now()).astimezone(UTC).isoformat("T", "seconds")
    except (ValueError, OverflowError, OSError):
        return timestamp()


def local_fields(stamp: object) -> Record:
    """The `date` and `time` of a timestamp; neither, if it is none."""
    try:
        moment = datetime.fromisoformat(str(stamp))
        moment = moment.astimezone() if moment.tzinfo else moment
    except (ValueError, OverflowError, OSError):
        return {"date": None, "time": None}
    return {"date": moment.date().isoformat(), "time": f"{moment:%H:%M}" if ":" in str(stamp) else None}
