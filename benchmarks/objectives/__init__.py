"""Optuna objectives as they are, under `study.optimize` and under Rung."""
