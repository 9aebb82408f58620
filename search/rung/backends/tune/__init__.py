"""Legs on a Ray cluster. Tune holds the workers' resources, and each of its trials is one leg."""
