"""Putting budmem into clients, and taking it out again."""
