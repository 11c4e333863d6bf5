"""The page of `budmem ui`, and the static site. It presents what `operations/` gives, and decides nothing."""
