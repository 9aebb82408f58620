"""Results as people see them: tables, progress and exported files."""
