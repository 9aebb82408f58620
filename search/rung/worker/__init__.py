"""What runs on a worker: the user's trainable, one leg at a time."""

HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
"""For the environment that Ray starts in. Page faults are most of the cost of a large buffer."""
