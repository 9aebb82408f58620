"""A sibling of the trainables, which the nodes can import only if it is shipped with them."""


def curve(x: float, epoch: int) -> float:
    """Peaks at the third epoch, so that the best checkpoint is not the last."""
    return x - abs(epoch - 3) / 8
