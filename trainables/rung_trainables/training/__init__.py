"""The training loop that the image and text trainables share, and its parts."""
