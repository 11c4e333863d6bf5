"""One module for each agent: its payloads, answers, transcripts and settings."""

from budmem.agents.clients import claude
from budmem.agents.events import Client

DEFAULT: Client = claude
