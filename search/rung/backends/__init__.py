"""Where legs run: on a Ray cluster through Tune, or in a simulation."""
