"""What the trials so far say about where each config will end."""
