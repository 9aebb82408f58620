"""Networks and their preprocessing. Exported by value, so their classes hold plain values only."""
