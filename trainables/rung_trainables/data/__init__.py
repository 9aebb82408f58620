"""Reading, caching and splitting data. Nothing here imports torch."""
