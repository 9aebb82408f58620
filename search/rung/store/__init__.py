"""What Rung keeps on disk. The record is the truth; all else derives from it."""
