"""What runs on a worker: the user's trainable, one leg at a time."""
