"""One module for each part of the page. A function takes a `Visit` and gives the response."""
