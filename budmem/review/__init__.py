"""What has gone bad in a whole store."""
