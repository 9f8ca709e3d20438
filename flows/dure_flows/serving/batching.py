"""One thread runs the model on whatever requests are waiting, as one batch."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from dure_core.documents.document import Document
from dure_core.extractor import Extractor

_BATCH_PAGES = 256
_LINGER = 0.1  # of the last batch's time
Loader = Callable[[Path], Extractor]


class Full(Exception):
    """The queue has no room for a request."""


@dataclass(frozen=True)
class Served:
    name: str
    extractor: Extractor

    @classmethod
    def load(cls, name: str, folder: Path, load: Loader) -> Self:
        """In a thread that ends. One that lived on would keep its OpenMP team, and two teams slow each other."""
        with ThreadPoolExecutor(1) as thread:
            return cls(name, thread.submit(load, folder).result())


@dataclass
class _Request:
    documents: list[Document]
    pages: int
    answer: Future[tuple[str, list[Document]]] = field(default_factory=Future)


class Batcher:
    """Assigning to `served` swaps the model between two batches."""

    def __init__(self, served: Served, room: int, on_batch: Callable[[int], None]) -> None:
        self.served, self.waiting, self._room, self._on_batch = served, 0, room, on_batch
        self._queue, self._changed = deque[_Request](), threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, documents: list[Document]) -> Future[tuple[str, list[Document]]]:
        """The model's name and its documents. An empty queue takes a request of any size."""
        request = _Request(documents, sum(document.weight for document in documents))
        with self._changed:
            if self._queue and self.waiting + request.pages > self._room:
                raise Full
            self._queue.append(request)
            self.waiting += request.pages
            self._changed.notify()
        return request.answer

    def _work(self) -> None:
        while True:
            batch, pages = [], 0
            with self._changed:
                self._changed.wait_for(lambda: self._queue)
                while self._queue and pages < _BATCH_PAGES:
                    request = self._queue.popleft()
                    pages += request.pages
                    if request.answer.set_running_or_notify_cancel():
                        batch.append(request)
                self.waiting -= pages
            began = time.monotonic()
            self._answer(batch)
            self._linger(len(batch), _LINGER * (time.monotonic() - began))

    def _linger(self, answered: int, seconds: float) -> None:
        """Clients that were just answered often ask again at once. Without them, load splits into two half batches."""
        with self._changed:
            expected = len(self._queue) + answered
            self._changed.wait_for(lambda: len(self._queue) >= expected or self.waiting >= _BATCH_PAGES, seconds)

    def _answer(self, batch: list[_Request]) -> None:
        served = self.served
        try:
            found = served.extractor.extract(document for request in batch for document in request.documents)
        except Exception as error:
            if len(batch) == 1:
                batch[0].answer.set_exception(error)
            else:  # one request's fault is not the others'
                for request in batch:
                    self._answer([request])
            return
        self._on_batch(len(found))
        results = iter(found)
        for request in batch:
            request.answer.set_result((served.name, [next(results) for _ in request.documents]))
