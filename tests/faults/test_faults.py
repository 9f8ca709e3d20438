"""The seeded fault run: scripts/test tests/faults -m faults -s. DURE_FAULT_SEED picks other moments."""

import os
import random
import re
import subprocess
import time
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from dure_core.files import write_json
from tests.commands import finish, program, wait_until
from tests.faults.trial import Moment, Trial, moments
from tests.services import services

pytestmark = pytest.mark.faults
OUTAGE_SECONDS = 30


@pytest.fixture
def rng(request):
    return random.Random(f"{os.environ.get('DURE_FAULT_SEED', 0)} {request.node.name}")


@pytest.fixture(scope="module")
def lab(tmp_path_factory, data, quick):
    """Trials in four layouts, and each layout's undisturbed run."""
    root, numbers = tmp_path_factory.mktemp("faults"), count()
    with services() as stack:
        program("postgres", stack.environment["PATH"])
        stack.up(nodes=2)
        stack.stop("worker")

        def trial(layout, env=None, **changes):
            folder, env = root / f"{layout}-{next(numbers)}", dict(env or {})
            settings = quick | {"rounds": 1, "dropout": 0.1, "shard_size": 4, "checkpoint_seconds": 0.5}
            if layout in ("servers", "ray"):
                env |= stack.environment | {"DURE_STORE": f"s3://dure/{folder.name}"}
                if layout == "servers":
                    del env["RAY_ADDRESS"]
            made = Trial(folder, data, settings | {"ranks": 2 if layout in ("zero", "ray") else 1} | changes, env)
            if layout == "ray":
                finish(folder, "prune", "--days", 0, env=env)  # the nodes' caches would spare it the work
            return made

        @cache
        def undisturbed(layout):
            calm = trial(layout)
            return SimpleNamespace(timeline=calm.complete(), outcome=calm.outcome())

        yield SimpleNamespace(stack=stack, trial=trial, undisturbed=undisturbed)


def victims(flow, stack):
    found = {"flow": [flow], "worker": [], "rank": []}
    nodes = [psutil.Process(stack.processes[name].pid) for name in ("ray", "ray-1")]
    for process in (child for top in (flow, *nodes) for child in top.children(recursive=True)):
        with suppress(psutil.Error):
            command = " ".join(process.cmdline())
            if re.search(r"-u -m dure_core.training.rank|^ray::_Rank", command):
                found["rank"].append(process)
            elif re.search(
                r"spawn_main|^ray::(find_entities|ask_teacher|teach_shard|pseudo_text|evaluate|extract)", command
            ):
                found["worker"].append(process)
    return {kind: processes for kind, processes in found.items() if processes}


@pytest.mark.parametrize(("layout", "kills"), [("embedded", 8), ("zero", 6), ("ray", 6)])
def test_kills(lab, rng, layout, kills):
    calm, struck = lab.undisturbed(layout), []

    def kill(flow):
        alive = victims(flow, lab.stack)
        (kind,) = rng.choices(list(alive), [1 if kind == "flow" else 2 for kind in alive])
        with suppress(psutil.NoSuchProcess):
            rng.choice(alive[kind]).kill()
            struck.append(kind)

    while len(struck) < kills:
        trial, finished, checkpoint = lab.trial(layout), {}, 0
        for moment in [*moments(calm.timeline, kills - len(struck), rng), None]:
            code, messages = trial.attempt(moment, kill)
            assert finished.items() <= trial.finished_steps().items(), "a finished shard or step was done again"
            resumed = [int(n) for _, text in messages for n in re.findall(r"checkpoint at step (\d+)", text)]
            assert resumed[:1] >= [checkpoint] or not checkpoint or (not resumed and code == -9), messages
            finished, checkpoint = trial.finished_steps(), trial.checkpoint()
            if code == 0:
                break
        assert trial.outcome() == calm.outcome
    print(f"  killed: {struck}")


@pytest.mark.parametrize("layout", ["embedded", "ray"])
def test_a_worker_killed_among_its_shards(lab, layout):
    def kill(flow):
        wait_until(lambda: list(trial.folder.glob("home/steps/pseudo_label-????????????????")))
        wait_until(lambda: [worker.kill() for worker in victims(flow, lab.stack).get("worker", ())])

    trial = lab.trial(layout)
    code, messages = trial.attempt(Moment("Round 0: dev", 0), kill)
    assert code == 0 if layout == "ray" else "A worker died" in str(messages)
    trial.complete()
    assert trial.outcome() == lab.undisturbed(layout).outcome


@pytest.mark.parametrize("service", ["s3", "mlflow"])
def test_a_service_that_is_away(lab, rng, service):
    def away(_):
        lab.stack.processes[service].kill()
        lab.stack.stop(service)
        time.sleep(OUTAGE_SECONDS)
        lab.stack.start(service)
        lab.stack.wait_for(service)

    calm, trial = lab.undisturbed("servers"), lab.trial("servers")
    if trial.attempt(*moments(calm.timeline[:-3], 1, rng), away)[0]:
        trial.complete()
    assert trial.outcome() == calm.outcome


def test_a_full_disk(lab, rng):
    def fill(_):
        subprocess.run(["dd", "if=/dev/zero", f"of={home}/ballast", "bs=1M"], capture_output=True)

    calm, trial = lab.undisturbed("embedded"), lab.trial("embedded")
    (home := trial.folder / "home").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "small", home]).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        for moment in moments(calm.timeline, 4, rng):
            code, messages = trial.attempt(moment, fill)
            assert code == 0 or "disk is full" in str(messages), messages
            (home / "ballast").unlink(missing_ok=True)
        trial.complete()
        assert trial.outcome() == calm.outcome
    finally:
        subprocess.run(["umount", "--lazy", home])


@pytest.mark.parametrize("layout", ["embedded", "zero"])
def test_a_damaged_checkpoint_and_a_damaged_shard(lab, rng, layout):
    trial = lab.trial(layout)
    for pattern in ("checkpoint-*rank0/**/*.pt", "pseudo_label-????????????????/windows.arrow"):

        def found(pattern=pattern):
            with suppress(OSError):  # a checkpoint may go while it is being listed
                return sorted((trial.folder / "home/steps").glob(pattern))

        trial.attempt(Moment("Documents", 0), lambda flow, found=found: (wait_until(found), flow.kill()))
        for file in found():
            data = bytearray(file.read_bytes())
            data[rng.randrange(len(data))] ^= 1
            file.write_bytes(data)
    assert "is damaged" in str(trial.complete())
    assert trial.outcome() == lab.undisturbed(layout).outcome


@pytest.mark.parametrize("layout", ["embedded", "zero"])
def test_out_of_memory(lab, layout):
    """Smaller batches round differently and draw other dropout masks, so scores may differ but triples may not."""

    def triples(documents):
        return [(d.id, r.head, r.type, r.tail) for d in documents for r in d.relations]

    trial = lab.trial(layout, {"PYTHONPATH": str(Path(__file__).with_name("scarce"))})
    assert "ran out of memory" in str(trial.complete())
    assert triples(trial.outcome()) == triples(lab.undisturbed(layout).outcome)


@pytest.mark.parametrize("layout", ["embedded", "ray"])
def test_a_loss_that_is_not_finite_registers_nothing_and_loses_nothing(lab, layout):
    trial = lab.trial(layout, round_learning_rate=1e30)
    code, messages = trial.attempt()
    assert code == 1 and "not finite" in str(messages) and trial.versions() == []
    trial.config["settings"]["round_learning_rate"] = 0.001
    write_json(trial.folder / "schedule.json", trial.config)
    trial.complete()
    assert trial.outcome() == lab.undisturbed(layout).outcome
