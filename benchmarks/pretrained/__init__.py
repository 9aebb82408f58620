"""Fine-tuning on a few hundred photos: whole commands, and accuracy beside scikit-learn."""
