"""Split a sequence into batches of bounded size, such as table rows into pages."""

from collections.abc import Callable, Iterable


def split_into_batches[Item](
    items: Iterable[Item], get_size: Callable[[Item], float], limit: float
) -> list[list[Item]]:
    """Split `items`, in order, into batches of total size at most `limit`. A larger item gets a batch of its own."""
    batches: list[list[Item]] = []
    batch_size = 0.0
    for item in items:
        item_size = get_size(item)
        if not batches or batch_size + item_size > limit:
            batches.append([])
            batch_size = 0
        batches[-1].append(item)
        batch_size += item_size
    return batches
