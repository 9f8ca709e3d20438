"""Commands that revise a labelled corpus: audit, review and apply."""

import json
import shlex
import threading
import webbrowser
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

from dure_core.documents.corpus import read_documents
from dure_core.documents.schema import Schema
from dure_core.documents.writing import output_format, write_documents
from dure_core.errors import DureError
from dure_core.files import claim, fingerprint
from dure_core.revision import label_studio, layout
from dure_core.revision.applying import revised
from dure_core.revision.ledger import Ledger
from dure_flows.adapters import console, storage

_SHOWN_RELATIONS = 15


def audit(options: Namespace) -> None:
    from dure_core.selftrain.corpora import Sources
    from dure_flows.cli.training import chosen_settings
    from dure_flows.flows.server import orchestration

    settings, files, place = chosen_settings(options), storage.corpus(options.corpus), storage.place(options.out)
    claim(lambda part: any((place / part).files()), options.out, dict.fromkeys(layout.FILES, layout.SUMMARY))
    if {file.resolve() for file in files} & {(place / name).copy_path().resolve() for name in layout.FILES}:
        raise DureError(
            f"The corpus includes files of the audit in {options.out}. Name a folder outside it with --out."
        )
    schema, rules = (address and storage.local(address) for address in (options.schema, options.rules))
    with storage.output(options.out) as out:
        out.mkdir(parents=True, exist_ok=True)
        with orchestration():
            from dure_flows.flows import auditing

            sources = Sources(files, [], [], [], schema, format=options.input_format)
            summary = auditing.run(sources, settings, rules, out)
        _print_audit(summary, Schema.load(out / layout.SCHEMA), place)
    print(f"Next:\n  {shlex.join(['dure', 'review', options.out])}")


def _print_audit(summary: dict[str, Any], schema: Schema, place: storage.Place) -> None:
    for notice in summary["notices"]:
        console.notice(notice)
    rows = [(layout.TITLES[kind], count, place / layout.LISTS[kind]) for kind, count in summary["listed"].items()]
    console.print_table(["List", "Candidates", "File"], rows)
    print(
        f"An estimated {summary['missing_share']:.0%} of the true triples have no label. Most are of these relations:"
    )
    lacking = {
        kind: own["labels"] / (1 - own["missing_share"]) - own["labels"] for kind, own in summary["relations"].items()
    }
    shown = [(kind, summary["relations"][kind]) for kind, _ in Counter(lacking).most_common(_SHOWN_RELATIONS)]
    console.print_table(
        ["Relation", "Labels", "Missing share"],
        ((schema.name_of(kind), own["labels"], f"{own['missing_share']:.0%}") for kind, own in shown),
    )
    print(f"Every relation's share, and the rules, are in {place / layout.SUMMARY}")


def review(options: Namespace) -> None:
    if (options.list or options.top) and not options.export:
        raise DureError("--list and --top choose what --export writes. The page has its own choice of list.")
    ledger = Ledger(Path(options.folder).expanduser(), options.reviewers)
    if options.export:
        _export(ledger, options)
    elif options.answers:
        answers = label_studio.read_answers(storage.local(options.answers))
        ledger.answer(answers, settling=False)
        console.say(f"Took {len(answers)} answers.")
        _print_status(ledger)
    elif options.json:
        print(json.dumps(ledger.standing() | ledger.counts()))
    elif options.status:
        _print_status(ledger)
    else:
        _serve(ledger, options)


def _export(ledger: Ledger, options: Namespace) -> None:
    questions = ledger.open_questions(options.list, options.top)
    _refuse_to_replace(ledger, options.export)
    with storage.output(options.export) as out:
        label_studio.write_tasks(ledger, questions, out)
    console.say(
        f"Wrote {len(questions)} tasks to {options.export}. Import them into a project with this configuration:"
    )
    print(label_studio.CONFIGURATION)


def _serve(ledger: Ledger, options: Namespace) -> None:
    from dure_flows.serving.access import Access
    from dure_flows.serving.review import review_app

    access = Access.open(options.host, options.port)
    with access.listener:
        app = review_app(ledger, access)
        print(access.address, flush=True)
        applying = shlex.join(["dure", "apply", options.folder, "--out", "revised.jsonl"])
        console.say(f"Each answer is saved at once. Ctrl-C stops. Then: {applying}")
        if not options.no_browser:  # a browser in the terminal does not return
            threading.Thread(target=webbrowser.open, args=[access.address], daemon=True).start()
        access.serve(app)


def _print_status(ledger: Ledger) -> None:
    counts, standing = ledger.counts(), ledger.standing()
    rows = [
        (title, *(counts[key].get(kind, 0) for key in ("questions", "unanswered")))
        for kind, title in layout.TITLES.items()
    ]
    console.print_table(["List", "Questions", "Unanswered"], rows)
    if counts["reviewers"]:
        console.print_table(["Reviewer", "Answers"], counts["reviewers"].items())
    rate, kappa = standing["acceptance_rate"], standing["kappa"]
    shares = "-" if rate is None else f"{rate:.0%}", "-" if kappa is None else f"{kappa:.2f}"
    console.print_table(
        ["Accepted", "Rejected", "Disputed", "Acceptance rate", "Fleiss kappa"],
        [[*(standing[key] for key in ("accepted", "rejected", "disputed")), *shares]],
    )


def apply(options: Namespace) -> None:
    ledger, counts = Ledger(Path(options.folder).expanduser()), Counter[str]()
    _refuse_to_replace(ledger, options.out)
    made = ledger.decisions()
    if not (decisions := [decision for decision in made if decision.answers >= options.least_answers]):
        raise DureError(f"No question is decided yet by {options.least_answers} or more answers. See `dure review`.")
    with storage.output(options.out) as out:
        if output_format(out, None) not in ("jsonl", "parquet"):
            raise DureError("Only JSON Lines and Parquet hold the record of a review. Name a .jsonl or .parquet file.")
        write_documents(revised(read_documents(ledger.folder / layout.CORPUS), decisions, counts), out)
    counts["decisions by a single reviewer"] = sum(decision.answers == 1 for decision in decisions)
    counts["decisions left out, as they have too few answers"] = len(made) - len(decisions)
    counts["disputed questions, left as they were"] = ledger.standing()["disputed"]
    console.print_table(["Outcome", "Count"], (+counts).items())
    console.say(f"Wrote {options.out}. Train on it, or put it in a schedule's inbox.")


def _refuse_to_replace(ledger: Ledger, address: str) -> None:
    place = storage.place(address)
    if not any(entry.name == "" for entry in place.files()):
        return
    own = [file for name in (*layout.FILES, layout.LEDGER) if (file := ledger.folder / name).exists()]
    if any(map(place.local().samefile, own)) or fingerprint([place.local()]) in ledger.summary["originals"]:
        raise DureError(f"{address} is the audited corpus or a file of the audit, and would be lost. Name a new file.")
