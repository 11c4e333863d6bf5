"""One clone's own state, which is never committed."""
