"""What to search: the spec, read and validated once."""
