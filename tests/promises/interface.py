"""Print the commands, flags and settings of the budmem that this Python has, a fact on each line.

A release's own Python runs this as a script, so it imports nothing from the tests.
"""

import sys

import click

from budmem.cli.main import cli
from budmem.config import Config


def command_facts(command, path):
    yield path
    for parameter in command.params:
        names = parameter.opts if isinstance(parameter, click.Option) else ["ARGUMENTS"]
        for name in names:
            for trait in _traits(parameter):
                yield f"{path} {name}: {trait}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from command_facts(command.get_command(context, name), f"{path} {name}")


def _traits(parameter):
    yield "flag" if getattr(parameter, "is_flag", False) else "value"
    if parameter.multiple or parameter.nargs < 0:
        yield "repeats"
    if getattr(parameter, "show_default", None) is True:
        yield f"default {parameter.default}"
    for choice in getattr(parameter.type, "choices", ()):
        yield f"takes {choice}"


def setting_facts():
    defaults = Config()
    for name in Config.__annotations__.keys() - {"users_include"}:  # that field is no setting
        yield f"setting {name}"
        default = getattr(defaults, name)
        if isinstance(default, bool | int | str):
            yield f"setting {name}: default {default!r}"


def facts():
    return {*command_facts(cli, "budmem"), *setting_facts()}


if __name__ == "__main__":
    sys.stdout.writelines(f"{fact}\n" for fact in sorted(facts()))
