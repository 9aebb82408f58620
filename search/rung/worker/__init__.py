"""What runs on a worker: the user's trainable, one leg at a time."""

_MALLOC = ("hugetlb=1", "mmap_threshold=134217728", "trim_threshold=268435456")
ALLOCATOR = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{setting}" for setting in _MALLOC)}
"""For the environment that Ray starts in: huge pages, and up to 256 MB kept for reuse.

Page faults are otherwise most of the cost of a checkpoint, and a fifth of an epoch on a CPU.
"""
