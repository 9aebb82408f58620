"""Rung's own Optuna samplers."""
