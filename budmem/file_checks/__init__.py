"""Find damage and secrets in a store's files, and what a branch does to its entries."""
