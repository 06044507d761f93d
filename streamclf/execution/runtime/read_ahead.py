"""Works on the items of one stream side by side.

Dask needs to know its tasks beforehand and gives their results at the end. A pipe or a compressed
file shows its blocks one at a time, and a prediction is written as soon as it is known.
"""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`map` on threads, a bounded distance ahead. One more thread draws the items, so a result is
    handed on even while the next item is still awaited.
    """
    if threads == 1:
        yield from map(function, items)
        return
    pending: queue.SimpleQueue[Future[Result] | BaseException | None] = queue.SimpleQueue()
    room, pool = threading.Semaphore(threads + 1), ThreadPoolExecutor(threads)

    def feed() -> None:
        try:
            for item in items:
                pending.put(pool.submit(function, item))  # raises once the pool is shut
                room.acquire()
            pending.put(None)
        except BaseException as error:
            pending.put(error)

    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    try:
        while (entry := pending.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            yield entry.result()
            room.release()
    finally:
        pool.shutdown(cancel_futures=True)
        room.release()
        # Python may crash if it exits while a thread is inside Arrow. A silent pipe is left behind.
        feeder.join(timeout=1)
