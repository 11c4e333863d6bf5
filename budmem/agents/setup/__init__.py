"""Set a repository and its agents up for budmem, check that set-up, and take it out again."""
