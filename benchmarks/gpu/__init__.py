"""What needs a GPU to prove, in stages that each fit a short loan of one."""
