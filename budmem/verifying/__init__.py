"""What entries name in the code, and what has become of it."""
