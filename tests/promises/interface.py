"""The public interface as a set of facts. A release freezes them, and each must stay true."""

import asyncio
import inspect
import json
from dataclasses import fields, is_dataclass

import click
from mcp import Client, StdioServerParameters

import budmem
from budmem.cli.main import cli
from budmem.config import Config
from tests.promises.releases import RELEASES, restore
from tests.support import BUDMEM

_KEYED_BY_DATA = {"parts", "categories", "services", "months"}
_EVENT = {"event_type": "decision", "title": "Queues", "summary": "We chose SQS for background jobs."}
# Each runs with --json, in this order, on the first release's store.
_SCENARIO = [
    ("init", ""),
    ("index", ""),
    ("add|Ship releases on Mondays", ""),
    ("add|Use structlog for logging", ""),
    ("status", ""),
    ("list", ""),
    ("search|structlog|--explain", ""),
    ("context", ""),
    ("promote", ""),
    ("promote|Mondays", ""),
    ("show|linked22|--detail|files", ""),
    ("edit|linked22|--importance|5", ""),
    ("flush|--dry-run", ""),
    ("flush|--yes", "[architecture] Invoices are rendered as PDF\n"),
    ("capture", json.dumps(_EVENT)),
    ("review", ""),
    ("review|--retire|linked22", ""),
    ("stats", ""),
    ("check|--text|the password is hunter2hunter2", ""),
    ("check|--fix", ""),
    ("check|--allowed", ""),
    ("check|--base|HEAD", ""),
    ("forget|Mondays|--yes", ""),
    ("clean", ""),
    ("clean|--prune|--dry-run", ""),
    ("resolve", ""),
    ("export|--output|export.jsonl", ""),
    ("import|export.jsonl", ""),
    ("sync|notes", ""),
    ("sync|mem0", ""),
    ("install", ""),
    ("doctor", ""),
    ("uninstall", ""),
    ("log|--kind|promote", ""),
]


def command_facts(command=cli, path="budmem"):
    yield path
    for parameter in command.params:
        names = parameter.opts if isinstance(parameter, click.Option) else ["ARGUMENTS"]
        shape = "flag" if getattr(parameter, "is_flag", False) else "many" if parameter.nargs < 0 else "value"
        for name in names:
            yield f"{path} {name}: {shape}"
            yield from [f"{path} {name}: optional"] * (not parameter.required)
            yield from [f"{path} {name}: repeats"] * parameter.multiple
            yield from (f"{path} {name}: {choice}" for choice in getattr(parameter.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in [*command.list_commands(context), *["merge-driver"] * (command is cli)]:
            yield from command_facts(command.get_command(context, name), f"{path} {name}")


def setting_defaults():
    return Config(services={})._asdict()


def api_facts():
    yield from (f"setting {name}" for name in Config._fields)
    for name in budmem.__all__:
        export = getattr(budmem, name)
        yield f"api {name}"
        if is_dataclass(export):
            yield from (f"api {name}.{field.name}" for field in fields(export))
    methods = {f"Memory.{name}": getattr(budmem.Memory, name) for name in dir(budmem.Memory) if name[0] != "_"}
    for name, function in {"Memory": budmem.Memory, "find_learnings": budmem.find_learnings, **methods}.items():
        yield f"api {name}()"
        for position, parameter in enumerate(inspect.signature(function).parameters.values()):
            place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
            default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
            yield f"api {name}({place}: {parameter.name}{default})"


def mcp_facts():
    async def tools():
        async with Client(StdioServerParameters(command=BUDMEM[0], args=[*BUDMEM[1:], "mcp"])) as client:
            return (await client.list_tools()).tools

    for tool in asyncio.run(tools()):
        yield f"mcp {tool.name}"
        required = tool.input_schema.get("required", ())
        for name in tool.input_schema.get("properties", ()):
            yield f"mcp {tool.name}({name})"
            yield from [f"mcp {tool.name}({name}): optional"] * (name not in required)


def json_facts(project):
    for line, stdin in _SCENARIO:
        arguments = line.split("|")
        name = " ".join(
            word for at, word in enumerate(arguments) if not at or word in ("notes", "mem0") or "--" in word
        )
        for key in _keys(project.json(*arguments, stdin=stdin, status=None)):
            yield f"json {name}: {key}"


def _keys(value):
    if isinstance(value, list):
        return {key for item in value for key in _keys(item)}
    if not isinstance(value, dict):
        return set()
    return set(value) | {f"{name}.{key}" for name in value.keys() - _KEYED_BY_DATA for key in _keys(value[name])}


def facts(folder):
    return {*command_facts(), *api_facts(), *mcp_facts(), *json_facts(restore(RELEASES[0], folder))}
