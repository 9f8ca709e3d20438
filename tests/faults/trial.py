"""One week of `dure schedule --once`, attempted until it succeeds, with faults let in at chosen moments."""

import json
import re
import shutil
import threading
import time
from dataclasses import dataclass

import psutil

from dure_core import read_documents
from dure_core.files import write_json
from tests.commands import finish, start, strays, wait_until


@dataclass(frozen=True)
class Moment:
    """So many seconds after the first message that starts with `after`. An empty one stands for the start."""

    after: str
    seconds: float


class Trial:
    def __init__(self, folder, data, settings, env):
        self.folder, self.env, self.name = folder, env, folder.name
        self.config = {"name": self.name, "inbox": "inbox", "dev": str(data / "dev.jsonl"), "settle_seconds": 0}
        self.config |= {"preset": "cpu", "settings": settings, "promote_to": "production", "extract": {"out": "out"}}
        (folder / "inbox").mkdir(parents=True)
        for name in ("labelled.jsonl", "unlabelled.jsonl"):
            shutil.copy(data / name, folder / "inbox")
        write_json(folder / "schedule.json", self.config)

    def attempt(self, moment=None, fault=None):
        """Returns the exit code and the timed messages. A failure must be a kill or a clear error."""
        messages, began, reached = [], time.monotonic(), threading.Event()
        with start(self.folder, "schedule", "schedule.json", "--once", env=self.env) as process:

            def strike():
                reached.wait()
                time.sleep(moment.seconds)
                if process.poll() is None:
                    fault(psutil.Process(process.pid))

            if moment:
                (striker := threading.Thread(target=strike)).start()
            if moment and not moment.after:
                reached.set()
            for line in process.stderr:
                messages.append((time.monotonic() - began, line.rstrip()))
                if moment and line.startswith(moment.after):
                    reached.set()
        reached.set()
        if moment:
            striker.join()
        wait_until(lambda: not strays(self.folder), 30)
        said = "\n".join(text for _, text in messages)
        errors = re.findall("^Error: .*", said, re.M)
        assert "Traceback" not in said and (process.returncode in (0, -9) or errors), said
        print(f"  {self.name}: exit {process.returncode} after {time.monotonic() - began:.0f} s", *errors[:1])
        return process.returncode, messages

    def complete(self):
        code, messages = self.attempt()
        assert code == 0, messages
        return messages

    def versions(self):
        return [
            v
            for v in json.loads(finish(self.folder, "models", "list", "--json", env=self.env)[0])
            if v["name"] == self.name
        ]

    def outcome(self):
        """Every predicted document, once the run is known to have counted nothing twice."""
        assert [(v["version"], v["stages"]) for v in self.versions()] == [(1, ["production", "staging"])]
        documents = list(read_documents(self.folder / "out/documents"))
        assert sorted(d.id for d in documents) == sorted(d.id for d in read_documents(self.folder / "inbox"))
        (changes,) = (self.folder / "out/changes").iterdir()
        assert len(changes.read_text().splitlines()) == sum(len(d.relations) for d in documents) > 0
        return documents

    def finished_steps(self):
        records = (self.folder / "home/steps").glob("*/step.json")
        return {record: record.read_text() for record in records if "." not in record.parent.name}

    def checkpoint(self):
        """The step of the newest checkpoint on this machine that every rank has stored, or 0."""
        names = [record.parent.name for record in (self.folder / "home/steps").glob("checkpoint-*/step.json")]
        steps = [int(found[1]) for name in names if (found := re.search(r"step(\d+)-rank\d+$", name))]
        ranks = self.config["settings"].get("ranks", 1)
        return max([0, *(step for step in steps if steps.count(step) == ranks)]) * ("result" not in str(names))


def moments(timeline, count, rng):
    """Drawn evenly over an undisturbed run, in order, and tied to messages that a resumed run repeats."""
    marks = [(0, ""), *((at, found[0]) for at, text in timeline if (found := _MARK.match(text)))]
    times = sorted(rng.uniform(1, timeline[-1][0]) for _ in range(count))
    return [Moment(text, time - at) for time in times for at, text in [max(m for m in marks if m[0] <= time)]]


_MARK = re.compile(r"Training from|Documents|Base training|Round \d: [a-z]+|Version 1|Extracting")
