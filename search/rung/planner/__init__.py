"""Deciding what to train next. Nothing here runs anything, and only here is Optuna imported."""
