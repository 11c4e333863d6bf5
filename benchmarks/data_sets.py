"""Read a data set, and refuse a bad one before anything is measured."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

Row = dict[str, Any]

# What a field holds, as the error words it. A key is that of a row of learnings.jsonl.
TEXT, TEXTS = "text", "a list of texts"
KEY, KEY_OR_NULL, KEYS = "a learning's key", "a learning's key or null", "a list of learnings' keys"
TEAM_FILES = {
    "learnings": {"key": TEXT, "text": TEXT, "category": TEXT, "service": TEXT},
    "questions": {"query": TEXT, "answers": KEYS, "kind": TEXT},
    "additions": {"text": TEXT, "verdict": ("duplicate", "conflict", "new"), "of": KEY_OR_NULL},
    "prompts": {"text": TEXT, "label": ("save", "offer", "ignore")},
    "cues": {"key": KEY, "when": TEXTS},
    "tasks": {"prompt": TEXT, "needs": KEYS, "helps": KEYS},
    "guards": {
        "key": KEY
    },  # and any of forbid_commands, forbid_edits, forbid_texts and forbid_in, as in JSON
    "calls": {
        "tool": ("Bash", "Edit"),
        "breaks": KEYS,
    },  # and a command, or a path and its new_text
    "failures": {"command": TEXT, "error": TEXT, "explains": KEYS},
}
ADVERSARIAL = 5  # LoCoMo's category of questions that the conversation does not answer


class DataError(Exception):
    pass


@dataclass(frozen=True)
class Turn:
    key: str
    day: date
    text: str


@dataclass(frozen=True)
class Conversation:
    turns: list[Turn]
    questions: list[tuple[str, set[str]]]  # each with the keys of its evidence


def read(path: Path) -> dict[str, list[Any]]:
    """The parts of a data set, by the names under which measures ask for them."""
    if not path.exists():
        raise DataError(f"{path}: no such file or folder")
    if path.is_dir():
        return _team(path)
    if path.suffix == ".json":
        return {"conversations": _conversations(path)}
    if path.suffix == ".csv":
        return {"pairs": [_pair(path, number, line) for number, line in lines(path).items()]}
    raise DataError(f"{path}: expected a team's folder, a LoCoMo .json file or an STS-B .csv file")


def lines(path: Path) -> dict[int, str]:
    """The lines that are not blank, by number."""
    with _reading(path):
        return {
            number: line
            for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1)
            if line.strip()
        }


@contextmanager
def _reading(place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"{place}: {error.strerror}") from None
    except KeyError as error:
        raise DataError(f"{place}: {error} is missing") from None
    except (AttributeError, TypeError, ValueError, csv.Error) as error:
        raise DataError(f"{place}: {error}") from None


def _team(folder: Path) -> dict[str, list[Row]]:
    parts, keys = {}, set()
    for name, fields in TEAM_FILES.items():
        path = folder / f"{name}.jsonl"
        if name != "learnings" and not path.exists():
            continue
        parts[name] = []
        for number, line in lines(path).items():
            with _reading(f"{path}:{number}"):
                row = _row(line, fields, keys)
                if name == "learnings":
                    if row["key"] in keys:
                        raise ValueError(f"the key {row['key']!r} is taken")
                    keys.add(row["key"])
            parts[name].append(row)
    return parts


def _row(line: str, fields: Row, keys: set[str]) -> Row:
    if not isinstance(row := json.loads(line), dict):
        raise ValueError("expected a JSON object")
    for name, kind in fields.items():
        if not _fits(row[name], kind, keys):
            raise ValueError(
                f"{name!r} must be {kind if isinstance(kind, str) else ' or '.join(kind)}"
            )
    return row


def _fits(value: object, kind: str | tuple[str, ...], keys: set[str]) -> bool:
    if kind in (KEYS, TEXTS):
        return isinstance(value, list) and all(
            _fits(item, KEY if kind == KEYS else TEXT, keys) for item in value
        )
    if not isinstance(value, str):
        return value is None and kind == KEY_OR_NULL
    return (
        bool(value.strip())
        if kind == TEXT
        else value in (keys if kind in (KEY, KEY_OR_NULL) else kind)
    )


def _conversations(path: Path) -> list[Conversation]:
    text = "\n".join(lines(path).values())
    with _reading(f"{path}: not LoCoMo"):
        return [_conversation(sample["conversation"], sample["qa"]) for sample in json.loads(text)]


def _conversation(sessions: Row, questions: list[Row]) -> Conversation:
    turns = []
    for name, session in sessions.items():
        if isinstance(session, list):
            day = datetime.strptime(sessions[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").date()
            for turn in session:
                photo = f" [photo: {turn['blip_caption']}]" if "blip_caption" in turn else ""
                turns.append(Turn(turn["dia_id"], day, f"{turn['speaker']}: {turn['text']}{photo}"))
    asked = [
        (row["question"], set(row["evidence"]))
        for row in questions
        if row["category"] != ADVERSARIAL
    ]
    return Conversation(turns, [(question, evidence) for question, evidence in asked if evidence])


def _pair(path: Path, number: int, line: str) -> tuple[str, str, float]:
    with _reading(f"{path}:{number}"):
        cells = next(csv.reader([line]))
        if len(cells) != 3 or not all(map(str.strip, cells)):
            raise ValueError("expected two sentences and a score")
        return cells[0], cells[1], float(cells[2])
