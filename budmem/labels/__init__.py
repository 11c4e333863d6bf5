"""A title, category, services and tags for a text that came without them."""
