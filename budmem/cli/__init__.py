"""The command line: one module a verb. Only this layer prints or prompts."""
