"""Reading a record: the leaderboard, the winner and the state of a search."""
