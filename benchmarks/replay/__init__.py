"""Replays Rung's planner and other tuners on tables of learning curves."""
