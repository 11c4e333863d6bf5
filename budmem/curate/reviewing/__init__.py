"""What has gone bad in a whole store, and the answers to it."""
