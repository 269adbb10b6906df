"""Work on several threads, results in order."""

import atexit
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from threading import Thread

WAKE_SECONDS = 0.2  # On Windows, Ctrl-C cannot interrupt a wait that has no time limit.


def ordered_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    *,
    ahead: int = 1,
    live: bool = False,
) -> Generator[Result]:
    """Like `map`, with `ahead` items waiting for a thread. With one thread it is `map`.

    Items are taken on a thread of their own, so a result never waits for the next. Of a `live`
    source, such as a camera, one is taken only when a thread is free for it.
    """
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads, "tsdetect")
    free: SimpleQueue[None] = SimpleQueue()  # Ctrl-C could leave a semaphore's lock held.
    for _ in range(threads - 1 + (0 if live else ahead)):
        free.put(None)
    pending: SimpleQueue[Future[Result] | BaseException | None] = SimpleQueue()

    def feed() -> None:
        try:
            for item in items:
                pending.put(pool.submit(function, item))
                free.get()
        except BaseException as error:
            pending.put(error)
        pending.put(None)

    def stop() -> None:
        pool.shutdown(cancel_futures=True)
        free.put(None)  # The feeder wakes, finds the pool shut, and ends.
        if not live and feeder.is_alive():  # Its source may be closed next.
            feeder.join()

    feeder = Thread(target=feed, name="tsdetect-feed", daemon=True)
    atexit.register(stop)  # For a program that ends midway: later, threads cannot be joined.
    try:
        feeder.start()
        while True:
            try:
                entry = pending.get(timeout=WAKE_SECONDS)
            except Empty:
                continue
            if entry is None:
                return
            if isinstance(entry, BaseException):
                raise entry
            yield entry.result()
            free.put(None)
    finally:
        stop()
        atexit.unregister(stop)
