"""The `rung` command: arguments in, tables and JSON out."""
