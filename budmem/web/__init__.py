"""The page of `budmem ui`, and the static site. Both only present what `operations/` gives."""
