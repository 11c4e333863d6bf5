"""Measure how many outdated facts `budmem verify` flags, and how many true ones.

    python benchmarks/outdated.py REPOSITORY FACTS.jsonl [--show]

Each fact has a `text`, the tag `at` which it was true, and a `label` for the repository's HEAD:
outdated or true. Facts that have a `cause` are also counted by it. The repository is cloned, not
changed. Its tags must be on different days.
"""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from contextlib import chdir
from pathlib import Path

import stores


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("repository", type=Path)
    parser.add_argument("facts", type=Path)
    parser.add_argument(
        "--show",
        action="store_true",
        help="Print each finding, and each outdated fact without one.",
    )
    options = parser.parse_args()
    facts = [json.loads(line) for line in options.facts.read_text("utf-8").splitlines()]
    with tempfile.TemporaryDirectory() as home:
        stores.move_home(Path(home))
        subprocess.run(["git", "clone", "-q", options.repository, Path(home, "clone")], check=True)
        with chdir(Path(home, "clone")):
            write_store(facts)
            findings = json.loads(stores.run("verify", "--json", stdin=""))["findings"]
    flagged = {
        each["ids"][0]: each["message"].partition("may be outdated: ")[2] for each in findings
    }
    for fact in facts if options.show else ():
        if (message := flagged.get(stores.id_of(fact["text"]))) or fact["label"] == "outdated":
            print(f"{fact['label']}: {fact['text']}\n    {message or 'MISSED'}")
    groups = defaultdict(list)
    for fact in facts:
        for label in {
            fact["label"],
            f"{fact['label']} ({fact['cause']})" if fact.get("cause") else fact["label"],
        }:
            groups[label].append(stores.id_of(fact["text"]) in flagged)
    for label, outcomes in sorted(groups.items()):
        print(
            f"{label} facts flagged: {sum(outcomes)} of "
            f"{len(outcomes)}, {sum(outcomes) / len(outcomes):.2f}"
        )


def write_store(facts: list[dict[str, str]]) -> None:
    """Each fact goes in the log of the day of its tag."""
    Path("memory").mkdir(exist_ok=True)
    for fact in facts:
        day = subprocess.check_output(
            ["git", "log", "-1", "--format=%cs", fact["at"], "--"], text=True
        ).strip()
        with Path(f"memory/{day}.md").open("a", encoding="utf-8") as log:
            log.write(f"- {fact['text']} <!-- id:{stores.id_of(fact['text'])} -->\n")


if __name__ == "__main__":
    main()
