"""What people ask of Rung. The command and the Python API are both these functions."""
