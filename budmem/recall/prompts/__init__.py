"""Find the entries that are relevant to a user's prompt, or to a failed command's error."""
