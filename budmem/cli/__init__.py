"""The command line, with a module for each verb. Only this layer prints or prompts."""
