"""Print every figure of budmem's quality that a data set allows.

    python benchmarks/quality.py DATA [--filler RULES.txt] [--only MEASURE]... [--json]

DATA is a team's folder of .jsonl files (data_sets.py has their fields), a LoCoMo .json file or an
STS-B .csv file.
"""

import argparse
import inspect
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import data_sets
import stores
from data_sets import Conversation, DataError, Row
from stores import id_of

import budmem

RECALL_STORE_SIZE = 1000
STSB_DUPLICATE_SCORE = 4


@dataclass(frozen=True)
class Figure:
    name: str
    value: float  # an int is a count
    cases: int


Measure = Callable[..., Iterator[Figure]]
MEASURES: dict[str, Measure] = {}


def measure(function: Measure) -> Measure:
    """A measure's parameters name the parts of a data set that it needs.

    It runs on any set that has them all.
    """
    MEASURES[function.__name__] = function
    return function


def share(name: str, outcomes: Iterable[float]) -> Figure:
    outcomes = list(outcomes)
    return Figure(name, statistics.fmean(outcomes or [0]), len(outcomes))


def found(keys: Iterable[str], ids: Iterable[str]) -> float:
    """The share of `keys` whose entries are among `ids`."""
    wanted = set(map(id_of, keys))
    return len(wanted.intersection(ids)) / len(wanted)


def search(memory: budmem.Memory, query: str, limit: int) -> list[str]:
    return [hit.entry.id for hit in memory.search(query, limit=limit)]


def stopped_by(result: budmem.AddResult) -> dict[str, str]:
    """How an addition relates to each entry that stopped it, best first."""
    if result.status == "duplicate":
        return {result.entry.id: "duplicate"}
    return (
        {}
        if result.status == "added"
        else {match.entry.id: match.relation for match in result.matches}
    )


def nearest(result: budmem.AddResult) -> list[str]:
    return [match.entry.id for match in result.nearest]


@measure
def recall(learnings: list[Row], questions: list[Row], filler: list[str]) -> Iterator[Figure]:
    rules = filler[: max(0, RECALL_STORE_SIZE - len(learnings))]
    with stores.of_learnings(learnings + stores.unlabelled(rules)) as memory:
        asked = [(row, search(memory, row["query"], 5)) for row in questions if row["answers"]]
    yield share("top 1", (found(row["answers"], ids[:1]) > 0 for row, ids in asked))
    yield share("top 5", (found(row["answers"], ids) > 0 for row, ids in asked))
    paraphrases = [(row, ids) for row, ids in asked if row["kind"] == "paraphrase"]
    yield share("paraphrases, top 5", (found(row["answers"], ids) > 0 for row, ids in paraphrases))


@measure
def recall_cued(
    learnings: list[Row], cues: list[Row], questions: list[Row], filler: list[str]
) -> Iterator[Figure]:
    return recall(stores.cued(learnings, cues), questions, filler)


@measure
def tasks(learnings: list[Row], tasks: list[Row]) -> Iterator[Figure]:
    events = [{"prompt": row["prompt"]} for row in tasks]
    sent = list(zip(tasks, stores.notes_given(learnings, "UserPromptSubmit", events), strict=True))
    yield share(
        "needed", (found(row["needs"], map(id_of, given)) for row, given in sent if row["needs"])
    )
    yield share("quiet", (not given for row, given in sent if not row["needs"]))
    yield share(
        "useful", (key in row["needs"] + row["helps"] for row, given in sent for key in given)
    )


@measure
def tasks_cued(learnings: list[Row], cues: list[Row], tasks: list[Row]) -> Iterator[Figure]:
    return MEASURES["tasks"](stores.cued(learnings, cues), tasks)


@measure
def failures(learnings: list[Row], failures: list[Row]) -> Iterator[Figure]:
    bash = {"tool_name": "Bash", "tool_use_id": "toolu_0", "is_interrupt": False}
    events = [
        bash | {"tool_input": {"command": row["command"]}, "error": row["error"]}
        for row in failures
    ]
    sent = list(
        zip(failures, stores.notes_given(learnings, "PostToolUseFailure", events), strict=True)
    )
    yield share(
        "explained",
        (not given.isdisjoint(row["explains"]) for row, given in sent if row["explains"]),
    )
    yield share("quiet", (not given for row, given in sent if not row["explains"]))


@measure
def failures_cued(learnings: list[Row], cues: list[Row], failures: list[Row]) -> Iterator[Figure]:
    return MEASURES["failures"](stores.cued(learnings, cues), failures)


@measure
def guards(learnings: list[Row], guards: list[Row], calls: list[Row]) -> Iterator[Figure]:
    sent = list(zip(calls, stores.denials(learnings, guards, calls), strict=True))
    yield share(
        "stopped", (not named.isdisjoint(row["breaks"]) for row, named in sent if row["breaks"])
    )
    yield share("wrongly stopped", (bool(named) for row, named in sent if not row["breaks"]))


@measure
def silence(learnings: list[Row], questions: list[Row]) -> Iterator[Figure]:
    """Without filler, which may well answer a query that no learning does."""
    with stores.of_learnings(learnings) as memory:
        yield share(
            "nothing returned",
            (not memory.search(row["query"]) for row in questions if not row["answers"]),
        )


@measure
def additions(learnings: list[Row], additions: list[Row]) -> Iterator[Figure]:
    tried = {"duplicate": [], "conflict": [], "new": []}
    with stores.of_learnings(learnings) as memory:
        for row in additions:
            tried[row["verdict"]].append((row["of"], memory.add(row["text"], dry_run=True)))
    for verdict in ("duplicate", "conflict"):
        cases = [(id_of(key), result) for key, result in tried[verdict] if key]
        yield share(f"{verdict}s shown", (wanted in nearest(result) for wanted, result in cases))
        yield share(
            f"{verdict}s stopped",
            (wanted in list(stopped_by(result))[:3] for wanted, result in cases),
        )
    yield share("new facts stopped", (result.status != "added" for _, result in tried["new"]))
    for verdict in ("conflict", "duplicate"):
        yield share(
            f"{verdict}s called conflicts",
            (result.status == "conflict" for _, result in tried[verdict]),
        )


@measure
def review(learnings: list[Row], additions: list[Row]) -> Iterator[Figure]:
    """Each kind of addition is put in a store of its own, beside the learnings."""
    for verdict in ("duplicate", "conflict", "new"):
        rows = [row for row in additions if row["verdict"] == verdict]
        with stores.of_learnings(learnings + stores.unlabelled(row["text"] for row in rows)):
            kinds = ("--kind", "conflict", "--kind", "duplicate", "--kind", "related")
            groups = [
                set(each["ids"])
                for each in json.loads(stores.run("review", "--json", *kinds, stdin=""))["findings"]
            ]
        wanted = [set(map(id_of, filter(None, (row["text"], row["of"])))) for row in rows]
        yield share(
            f"{verdict} additions reported",
            (any(ids <= group for group in groups) for ids in wanted),
        )
        if verdict == "new":
            yield Figure("findings among true entries", len(groups), len(learnings) + len(rows))


@measure
def metadata(learnings: list[Row]) -> Iterator[Figure]:
    with stores.of_learnings(learnings[::2]) as memory:
        derived = [
            (row, memory.add(row["text"], force=True, dry_run=True).entry)
            for row in learnings[1::2]
        ]
    yield share("category", (entry.category == row["category"] for row, entry in derived))
    yield share("service", (list(entry.services) == [row["service"]] for row, entry in derived))


@measure
def prompts(prompts: list[Row]) -> Iterator[Figure]:
    caught = [
        (row["label"], {each.action for each in budmem.find_learnings(row["text"])})
        for row in prompts
    ]
    yield share(
        "marked messages saved", ("save" in actions for label, actions in caught if label == "save")
    )
    yield share("others saved", ("save" in actions for label, actions in caught if label != "save"))
    yield share(
        "corrections and rules offered",
        ("offer" in actions for label, actions in caught if label == "offer"),
    )
    yield share(
        "the rest offered", ("offer" in actions for label, actions in caught if label == "ignore")
    )


@measure
def secrets(learnings: list[Row], filler: list[str]) -> Iterator[Figure]:
    for name, texts in ("rules", filler), ("learnings", [row["text"] for row in learnings]):
        owners = [
            number for number, text in enumerate(texts) for _ in range(text.count("\n") + 2)
        ]  # of each line
        with stores.of_learnings([]):
            report = json.loads(
                stores.run("check", "--json", "--text", "-", stdin="\n\n".join(texts))
            )
        yield Figure(
            f"{name} changed",
            len({owners[each["line"] - 1] for each in report["findings"]}),
            len(texts),
        )


@measure
def locomo(conversations: list[Conversation]) -> Iterator[Figure]:
    shares = []
    for conversation in conversations:
        with stores.of_turns(conversation.turns) as memory:
            shares += [
                found(evidence, search(memory, question, 10))
                for question, evidence in conversation.questions
            ]
    yield share("evidence in the top 10", shares)


@measure
def stsb(pairs: list[tuple[str, str, float]]) -> Iterator[Figure]:
    """The first sentences are one store.

    A pair is called a duplicate if its first stops its second, as no conflict.
    """
    with stores.of_learnings(stores.unlabelled(first for first, _, _ in pairs)) as memory:
        relations = [
            stopped_by(memory.add(second, dry_run=True)).get(id_of(first))
            for first, second, _ in pairs
        ]
    called = [relation in ("duplicate", "similar") for relation in relations]
    true = [score >= STSB_DUPLICATE_SCORE for _, _, score in pairs]
    both = sum(map(all, zip(called, true, strict=True)))
    yield Figure("F1", 2 * both / max(1, sum(called) + sum(true)), len(pairs))


def figures(parts: dict[str, list[Any]], only: list[str]) -> Iterator[tuple[str, Figure]]:
    needs = {name: inspect.signature(MEASURES[name]).parameters for name in only or MEASURES}
    lacking = {name: [part for part in needs[name] if part not in parts] for name in needs}
    for name in only:
        if lacking[name]:
            raise DataError(
                f"{name} needs {' and '.join(lacking[name])}, which this data set lacks"
            )
    for name in needs:
        if not lacking[name]:
            yield from (
                (name, each) for each in MEASURES[name](*map(parts.get, needs[name])) if each.cases
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    filling = (
        "One rule a line. The first of them fill recall's "
        f"store up to {RECALL_STORE_SIZE:,} entries."
    )
    parser.add_argument("--filler", type=Path, metavar="RULES.txt", help=filling)
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        choices=MEASURES,
        metavar="MEASURE",
        help="%(choices)s",
    )
    parser.add_argument(
        "--json", action="store_true", help="Print a list of measure, name, value and cases."
    )
    options = parser.parse_args()
    try:
        filler = list(data_sets.lines(options.filler).values()) if options.filler else []
        parts = data_sets.read(options.data) | {"filler": filler}
        with tempfile.TemporaryDirectory() as home:
            stores.move_home(Path(home))
            results = list(figures(parts, options.only))
    except (DataError, budmem.BudmemError) as error:
        sys.exit(f"Error: {error}")
    print(
        json.dumps([{"measure": name, **asdict(each)} for name, each in results])
        if options.json
        else table(results)
    )


def table(results: list[tuple[str, Figure]]) -> str:
    rows = [("Measure", "Figure", "Result", "Cases")]
    for name, figure in results:
        value = f"{figure.value:.2f}" if isinstance(figure.value, float) else figure.value
        rows.append((name, figure.name, value, f"{figure.cases:,}"))
    return "\n".join("{:<16}{:<30}{:>7}{:>8}".format(*row) for row in rows)


if __name__ == "__main__":
    main()
