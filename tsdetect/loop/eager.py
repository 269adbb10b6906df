"""Work on several threads for a source that makes its caller wait, as a camera does."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Behind a slow sink every frame in flight is one more that a result must wait for.
MOST_IN_FLIGHT = 4


def eager_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Like `map`, in order. An item is taken only when a thread is free to start on it, and a
    result is handed over as soon as it is ready, without waiting for the next item."""
    threads = min(threads, MOST_IN_FLIGHT)
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads, "tsdetect")
    free = Semaphore(threads - 1)
    pending: SimpleQueue[Future[Result] | Exception | None] = SimpleQueue()

    def feed() -> None:
        try:
            for item in items:
                pending.put(pool.submit(function, item))
                free.acquire()
        except Exception as error:
            pending.put(error)
        pending.put(None)

    Thread(target=feed, name="tsdetect-feed", daemon=True).start()
    try:
        while (entry := pending.get()) is not None:
            if isinstance(entry, Exception):
                raise entry
            yield entry.result()
            free.release()
    finally:
        pool.shutdown(cancel_futures=True)
        free.release()  # The feeder wakes, finds the pool shut, and ends.
