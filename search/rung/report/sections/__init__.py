"""The parts of the page, one to a file. Each gives a `Section`, left out if it has no blocks."""
