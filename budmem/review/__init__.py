"""The findings of `review`: duplicates, conflicts, dead links and copies that have diverged."""
