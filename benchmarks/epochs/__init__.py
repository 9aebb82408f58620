"""Faster epochs: whole searches on CIFAR-10, by Rung and by two stock Ray Tune scripts."""
