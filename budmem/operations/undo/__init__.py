"""Take back a write or an answer."""
