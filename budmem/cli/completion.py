"""`budmem completion`: set up the shell's Tab key."""

import click

from budmem.cli.output import verbatim

_LINES = {
    "bash": ("~/.bashrc", 'eval "$(budmem completion bash)"'),
    "zsh": ("~/.zshrc, after compinit", 'eval "$(budmem completion zsh)"'),
    "fish": ("~/.config/fish/config.fish", "budmem completion fish | source"),
}


@click.command()
@click.argument("shell", type=click.Choice(_LINES), required=False)
@click.pass_context
def completion(ctx: click.Context, shell: str | None) -> None:
    """Make the Tab key complete commands, options and ids.

    With a shell's name, it prints that shell's script. Alone, it says which line to put in which
    file. bash must be 4.4 or later.

    \b
    Example:
      echo 'eval "$(budmem completion bash)"' >> ~/.bashrc
    """
    if shell:
        from click.shell_completion import shell_complete

        shell_complete(ctx.find_root().command, {}, "budmem", "_BUDMEM_COMPLETE", f"{shell}_source")
        return
    verbatim("To complete commands, options and ids with Tab, add one line for your shell.")
    for name, (file, line) in _LINES.items():
        verbatim(f"\nFor {name}, in {file}:\n  {line}")
