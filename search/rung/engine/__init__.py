"""The loop of a search: asks the planner, hands out legs, and writes the record."""
