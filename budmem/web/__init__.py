"""The web page of `budmem ui`, and the static site. Both only display data from `operations/`."""
