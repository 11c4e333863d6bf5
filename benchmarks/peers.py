"""Time budmem beside cc-safety-net, memsearch and qmd, and fail unless it is twice as fast.

    python benchmarks/peers.py RULES.txt [--entries 1000] [--keep FOLDER]

The peers are installed from npm and PyPI, which takes about 1.5 GB. qmd needs Node.js 22 or later.
All search the same daily logs. memsearch gets budmem's own model file, which is far smaller than
its default. qmd is timed on keywords alone, which needs none of its models and is its fastest way.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from timing import (
    BUDMEM,
    QUERIES,
    Build,
    Case,
    heading,
    parser_for,
    row,
    run,
    scratch_home,
    write_store,
)

MODEL, MODEL_FILE = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
GUARD = "## [10:00] No reset\n\n**Forbid command**: `git reset --hard`\n\n> Keep uncommitted work\n"
LARGEST_SHARE = 0.5


def install(folder: Path) -> None:
    run(
        ["npm", "install", "--prefix", folder, "--ignore-scripts", "cc-safety-net", "@tobilu/qmd"],
        folder,
    )
    run([sys.executable, "-m", "venv", "venv"], folder)
    # memsearch 0.4 calls a method that tokenizers 1.0 no longer has.
    run([folder / "venv/bin/pip", "install", "memsearch[onnx]", "tokenizers<1"], folder)


def versions(folder: Path) -> Iterator[str]:
    for name in ("cc-safety-net", "@tobilu/qmd"):
        package = json.loads((folder / "node_modules" / name / "package.json").read_bytes())
        yield f"{name} {package['version']}"
    yield run([folder / "venv/bin/memsearch", "--version"], folder).output.strip()
    yield f"Node.js {run(['node', '--version'], folder).output.strip()}"


def share_model(cache: Path) -> None:
    """Put the model where memsearch finds it without asking the hub at every search."""
    from huggingface_hub import snapshot_download  # a child's peak memory is never below ours

    wanted = ["tokenizer.json", MODEL_FILE]
    snapshot = Path(snapshot_download(MODEL, allow_patterns=wanted, cache_dir=cache))
    shutil.copy(snapshot / MODEL_FILE, snapshot)


def matches(build: Build, folder: Path, home: Path) -> Iterator[tuple[Case, Case]]:
    """Yield a case for budmem, and the same job for a peer, which has `home` to itself."""
    env = {"HOME": str(home), "HF_HUB_CACHE": str(home / "models"), "HF_HUB_OFFLINE": "1"}
    env["XDG_CACHE_HOME"] = str(home / "cache")

    def theirs(case: Case, program: str, *arguments: str) -> Case:
        return replace(
            case, program=str(folder / program), arguments=lambda n: list(arguments), env=env
        )

    for name, command, prints in (
        ("passes", "git push origin main 2>&1 | tail -5", ""),
        ("is denied", "git reset --hard", "deny"),
    ):
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        case = Case(
            f"A command {name}, beside cc-safety-net",
            lambda n: ["hook"],
            lambda n, call=call: build.event("PreToolUse", **call),
            prints=prints,
        )
        yield case, theirs(case, "node_modules/.bin/cc-safety-net", "hook", "--claude-code")

    qmd, words = "node_modules/.bin/qmd", "error handling"
    run([folder / qmd, "collection", "add", build.root / "memory"], build.root, **env)
    arguments = ["search", "--mode", "keyword", words]
    case = Case("Search by keywords, beside qmd", lambda n: arguments, prints="rror")
    yield case, theirs(case, qmd, "search", words)

    memsearch, model = "venv/bin/memsearch", ["--provider", "onnx", "--model", MODEL]
    share_model(home / "models")
    run([folder / memsearch, "index", "memory", *model], build.root, **env)
    arguments = ["search", QUERIES[0]]
    case = Case("Search by meaning, beside memsearch", lambda n: arguments, rounds=5, prints="rror")
    yield case, theirs(case, memsearch, *arguments, *model)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--entries", type=int, default=1000)
    parser.add_argument("--keep", type=Path, help="Keep the peers here, for the next run.")
    options = parser.parse_args()
    with scratch_home() as scratch:
        folder = (options.keep or scratch).resolve() / "peers"
        if not folder.exists():
            folder.mkdir(parents=True)
            install(folder)
        build = Build(BUDMEM, scratch / "project")
        write_store(build.root, options.rules, options.entries, cues=0, guards=20)
        (build.root / "memory/2020-01-01.md").write_text(GUARD, "utf-8")
        build.run("index")
        (scratch / "home").mkdir()
        print(f"{options.entries:,} entries. {'; '.join(versions(folder))}.\n")
        print(heading("Whole process", "Start-ups", "ms", "Peak MB", "Peer, ms", "Share"))
        shares = []
        for ours, theirs in matches(build, folder, scratch / "home"):
            line = row((ours, build), (theirs, build), cpu=options.cpu)
            print(line, flush=True)
            shares.append(float(line.split("|")[-2]))
    if max(shares) > LARGEST_SHARE:
        sys.exit("budmem is not twice as fast as every peer.")


if __name__ == "__main__":
    main()
