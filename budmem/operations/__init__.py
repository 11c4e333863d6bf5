"""What a front end can ask for. Each function returns data, and none prints or prompts."""
