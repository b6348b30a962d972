"""Reading pictures ahead of the model that waits for them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_BATCHES_AHEAD = 8
_Batch = TypeVar("_Batch")
_Read = TypeVar("_Read")


def prefetched(
    read: Callable[[_Batch], _Read], batches: Iterable[_Batch], device: str
) -> Iterator[_Read]:
    """`read` of each batch, in order. Beside a CUDA device, threads read a few batches ahead."""
    if not device.startswith("cuda"):
        # On a CPU the model has every core. MPS can crash when a second thread touches it.
        yield from map(read, batches)
        return
    with ThreadPoolExecutor(_BATCHES_AHEAD) as pool:
        pending = deque[Future[_Read]]()
        for batch in batches:
            pending.append(pool.submit(read, batch))
            if len(pending) > _BATCHES_AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
