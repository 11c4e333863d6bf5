"""The `budmem` command."""

import gc
import os
import sys

# How often the garbage collector runs. Imports allocate many objects but leave little garbage, so
# at Python's default of 700 a short command spends much of its time in the collector.
_ALLOCATIONS_PER_COLLECTION = 100_000


def main() -> None:
    # Keep numpy to one thread: starting its thread pool takes longer than budmem's small matrix
    # multiplications do.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the parent process closed this stream
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
    arguments = sys.argv[1:]
    # A hook must start quickly and never exit with a usage error, so it does not go through click.
    is_hook = _command(arguments) == "hook" and "--help" not in arguments
    try:
        if is_hook:
            from budmem.agents.hooks import main as hook

            hook(arguments)
        else:
            from budmem.cli.main import run

            run()
    except KeyboardInterrupt:  # Ctrl-C while modules load, before the command can handle it
        sys.exit(0 if is_hook else 130)
    finally:
        gc.freeze()  # otherwise Python searches every object for cycles on exit


def _command(arguments: list[str]) -> str | None:
    """Return the subcommand: the first argument that is neither an option nor a store's path."""
    pairs = zip(["", *arguments], arguments, strict=False)
    return next(
        (word for before, word in pairs if not word.startswith("-") and before != "--store"), None
    )


if __name__ == "__main__":
    main()
