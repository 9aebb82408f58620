"""The process that runs a search: it hands legs to Ray Tune's workers and records them."""
