"""The `budmem` command."""

import gc
import os
import sys

# Loading modules makes little garbage, and at the default of 700 much of a short command goes to looking for it.
_ALLOCATIONS_PER_COLLECTION = 100_000


def main() -> None:
    # In the C locale Python could not spell an argument, a file's name or a word for git that is not ASCII.
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # Starting a pool of threads takes numpy longer than our small products do.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the caller closed it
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
    except KeyboardInterrupt:  # while modules load, before either can answer it
        sys.exit(0 if is_hook else 130)
    finally:
        gc.freeze()  # or leaving would first look through every object for cycles


def _command(arguments: list[str]) -> str | None:
    if arguments[-2:] == ["--store", "hook"] and not os.path.isdir("hook"):  # `--store $UNSET hook`
        arguments = [*arguments[:-1], "", "hook"]
    pairs = zip(["", *arguments], arguments, strict=False)
    return next(
        (word for before, word in pairs if not word.startswith("-") and before != "--store"), None
    )


if __name__ == "__main__":
    main()
