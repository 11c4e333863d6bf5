"""The review comments of pull requests, read through the user's own `gh`."""
