"""The report: one HTML file that says what a search found, and works offline."""
