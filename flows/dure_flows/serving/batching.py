"""One thread runs the model on whatever requests are waiting, so none waits for a batch to fill."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from dure_core.documents.document import Document
from dure_core.extractor import Extractor

_BATCH_PAGES = 256


class Full(Exception):
    """The queue has no room for a request."""


@dataclass(frozen=True)
class Served:
    name: str
    extractor: Extractor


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
        request = _Request(documents, sum(document.pages for document in documents))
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
            self._answer(batch)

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
