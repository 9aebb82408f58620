"""Fine-tuning: the weights, the part that trains, and the cached output of the frozen part."""
