"""Built-in trainables in plain PyTorch. Nothing is imported here, so `settings` loads quickly."""
