"""The arguments of every command. Each command's module is imported only when it runs."""

import argparse
import importlib
import math
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dure_core.documents.recognition import INPUT_FORMATS
from dure_core.documents.writing import OUTPUT_FORMATS
from dure_core.errors import DureError, explained
from dure_core.revision.layout import LISTS

_CORPUS = "a file, folder, glob or s3:// prefix of documents in any known format, gzipped or not"
_MODEL = "a folder, an s3:// address, models:/NAME/VERSION or models:/NAME@STAGE"
_RESUMING = ("train", "demo", "extract", "experiment", "audit", "suggest")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _at_least(low: float, kind: Callable[[str], float] = float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"it must be at least {low}")
        return value

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "dure",
        description="Document-level relation extraction by dual self-training.",
        epilog="Start with: dure demo",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str, group: Any = commands) -> argparse.ArgumentParser:
        sub: argparse.ArgumentParser = group.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        sub.set_defaults(module=module, function="list_" if name == "list" else name)
        return sub

    def corpus(sub: argparse.ArgumentParser, flag: str, summary: str, required: bool = False) -> None:
        sub.add_argument(
            flag, metavar="CORPUS", nargs="+", action="extend", default=[], required=required, help=summary
        )

    def schema(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("--schema", metavar="FILE", help="the relations and types that are allowed")

    def frequent(sub: argparse.ArgumentParser) -> None:
        sub.add_argument(
            "--frequent",
            metavar="R,R,...",
            type=_names,
            help="the relations outside the long tail (default: the training set's ten commonest)",
        )

    def input_format(sub: argparse.ArgumentParser) -> None:
        summary = f"one of {', '.join(INPUT_FORMATS)} (default: told from each file's content)"
        sub.add_argument("--input-format", metavar="FORMAT", choices=INPUT_FORMATS, help=summary)

    def output_format(sub: argparse.ArgumentParser) -> None:
        summary = f"one of {', '.join(OUTPUT_FORMATS)} (default: by the name's ending, else jsonl)"
        sub.add_argument("--format", metavar="FORMAT", choices=OUTPUT_FORMATS, help=summary)

    def output(sub: argparse.ArgumentParser, required: bool) -> None:
        sub.add_argument("corpus", metavar="CORPUS", nargs="+" if required else "*", help=_CORPUS)
        input_format(sub)
        sub.add_argument("--raw", action="store_true", help="take only the texts, without their entities")
        sub.add_argument("--out", metavar="FILE", required=required, help="a folder, for neo4j")
        output_format(sub)
        sub.add_argument("--aliases", metavar="FILE", help="a table of `alias` and `id`, for a graph's nodes")
        summary = "more entity types whose bare surnames must not merge in a graph"
        sub.add_argument("--person-types", metavar="T,T,...", type=_names, default=[], help=summary)

    def trade(sub: argparse.ArgumentParser) -> None:
        summary = "keep the triples with at least this score (default: those that give the best F1 on dev)"
        sub.add_argument("--min-score", metavar="P", type=float, help=summary)
        sub.add_argument("--min-precision", metavar="P", type=float, help="keep as many as reach this precision on dev")

    def model(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("model", metavar="MODEL", help=_MODEL)
        sub.add_argument("--device", help="cpu or cuda:N (default: the first GPU, else the CPU)")

    def settings(sub: argparse.ArgumentParser, examples: str) -> None:
        sub.add_argument("--preset", help="cpu, base, best or paper (default: base with a GPU, cpu without)")
        sub.add_argument("--config", metavar="FILE", help="settings in YAML, JSON or TOML")
        sub.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help=f"such as {examples}")

    def address(sub: argparse.ArgumentParser, port: int) -> None:
        sub.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1; others need a token in DURE_TOKEN")
        sub.add_argument("--port", type=int, default=port, help=f"default: {port}; 0 is any free one")

    sub = command("demo", "training", "train on an example corpus and show extracted triples")
    sub.add_argument("--out", metavar="DIR", default="dure-demo", help="default: dure-demo")

    sub = command("validate", "corpora", "check and profile corpora; exit 0 when usable, 1 when not")
    sub.add_argument("corpora", metavar="CORPUS", nargs="+", help=_CORPUS)
    input_format(sub)
    schema(sub)
    sub.add_argument("--json", action="store_true", help="print one JSON object")

    sub = command("train", "training", "train an extractor; run it again to resume")
    corpus(sub, "--labelled", _CORPUS, required=True)
    corpus(sub, "--dev", "tunes the threshold and picks the round (default: split off the labelled corpus)")
    corpus(sub, "--unlabelled", "texts, with or without entities, for the rounds to label")
    corpus(sub, "--distant", "documents with noisy labels, to pre-train on")
    corpus(sub, "--test", "the promotion set (default: split off from 500 labelled documents on)")
    input_format(sub)
    schema(sub)
    frequent(sub)
    settings(sub, "rounds, epochs, seed")
    sub.add_argument("--start", metavar="MODEL", help="go on from this model, not from the backbone")
    summary = "a finished model that labels the unlabelled documents; several are averaged"
    sub.add_argument("--teacher", metavar="MODEL", action="append", default=[], help=summary)
    sub.add_argument("--name", default="dure", help="the MLflow experiment and registered model (default: dure)")
    sub.add_argument("--out", metavar="DIR", required=True, help="DIR/model is the chosen model")

    sub = command("experiment", "experiments", "run a grid of settings and seeds; run it again to resume")
    sub.add_argument("file", metavar="FILE", help="the grid, in YAML, JSON or TOML")
    sub.add_argument("--json", action="store_true", help="print one JSON list")

    sub = command("extract", "extraction", "find the entities and relations in documents")
    model(sub)
    output(sub, required=False)
    sub.add_argument("--text", action="append", default=[], help="a text in place of CORPUS; its triples are printed")
    trade(sub)

    sub = command("evaluate", "corpora", "score predictions against gold documents")
    sub.add_argument("gold", metavar="GOLD", nargs="+", help=_CORPUS)
    sub.add_argument("predictions", metavar="PREDICTIONS", help="what `dure extract` wrote")
    corpus(sub, "--train", "the training set, for Ign F1 and the frequent relations")
    input_format(sub)
    sub.add_argument("--schema", metavar="FILE", help="adds to GOLD the triples that its symmetry and inverses imply")
    frequent(sub)
    sub.add_argument("--json", action="store_true", help="print one JSON object")

    output(command("convert", "corpora", "write a corpus in another format"), required=True)

    sub = command("generate", "generation", "write texts that express a triple")
    model(sub)
    sub.add_argument("--triple", nargs=3, metavar=("HEAD", "RELATION", "TAIL"), required=True)
    sub.add_argument("--samples", default="8", help="default: 8")
    sub.add_argument("--temperature", default="0.8", help="default: 0.8")
    sub.add_argument("--seed", default="0", help="default: 0")

    sub = command("audit", "revision", "list the labels that a corpus probably lacks or has wrong")
    sub.add_argument("corpus", metavar="CORPUS", nargs="+", help=_CORPUS)
    input_format(sub)
    schema(sub)
    sub.add_argument("--rules", metavar="FILE", help="rules of your own, in YAML, JSON or TOML")
    settings(sub, "folds, epochs, seed")
    sub.add_argument("--out", metavar="DIR", required=True, help="DIR/missing.jsonl has the likely missing triples")

    sub = command("review", "revision", "accept or reject an audit's candidates, on a page or in Label Studio")
    sub.add_argument("folder", metavar="DIR", help="what `dure audit` wrote")
    summary = "how many are asked each question; one more settles a tie (default: 2; fewer will do)"
    sub.add_argument("--reviewers", metavar="N", type=_at_least(1, int), default=2, help=summary)
    address(sub, 0)
    sub.add_argument("--no-browser", action="store_true", help="only print the address")
    instead = sub.add_argument_group("in place of the page").add_mutually_exclusive_group()
    instead.add_argument("--status", action="store_true", help="print the progress and the agreement")
    instead.add_argument("--json", action="store_true", help="print those as one JSON object")
    instead.add_argument("--export", metavar="FILE", help="write the open questions as Label Studio's tasks")
    instead.add_argument("--import", metavar="FILE", dest="answers", help="take the answers in Label Studio's export")
    sub.add_argument("--list", choices=LISTS, help="export only this list")
    sub.add_argument("--top", metavar="N", type=_at_least(1, int), help="export only the first N")

    sub = command("apply", "revision", "write a new corpus with the reviewers' decisions")
    sub.add_argument("folder", metavar="DIR", help="what `dure audit` wrote")
    sub.add_argument("--out", metavar="FILE", required=True, help="a .jsonl or .parquet file")
    summary = "apply only the decisions that rest on this many answers (default: 1)"
    sub.add_argument("--least-answers", metavar="N", type=_at_least(1, int), default=1, help=summary)

    sub = command("suggest", "suggestion", "rank unlabelled documents by what labelling them would teach")
    model(sub)
    sub.add_argument("corpus", metavar="CORPUS", nargs="+", help=_CORPUS)
    input_format(sub)
    sub.add_argument("--count", metavar="N", type=_at_least(1, int), default=100, help="how many (default: 100)")
    sub.add_argument("--out", metavar="FILE", help="write them, with the model's triples to correct")
    output_format(sub)
    sub.add_argument("--json", action="store_true", help="print one JSON list")

    def evidence(sub: argparse.ArgumentParser) -> None:
        corpus(sub, "--test", "the documents to compare on (default: the newer model's promotion set)")
        input_format(sub)
        sub.add_argument(
            "--protect", metavar="R,R,...", type=_names, default=[], help="relations that must not get worse"
        )

    summary = "list, compare, promote and roll back registered versions"
    actions = commands.add_parser("models", help=summary).add_subparsers(required=True, metavar="ACTION")
    stages = ("staging", "production")

    sub = command("list", "registry", "list the versions and their stages", actions)
    sub.add_argument("name", metavar="NAME", nargs="?", help="default: every name")
    sub.add_argument("--json", action="store_true", help="print one JSON list")

    sub = command("compare", "registry", "score two models on documents that neither has seen", actions)
    for side in "ab":
        sub.add_argument(side, metavar=side.upper(), help=f"a version number, a stage, {_MODEL}")
    sub.add_argument("--name", default="dure", help="whose version numbers and stages are meant (default: dure)")
    evidence(sub)
    frequent(sub)
    sub.add_argument("--json", action="store_true", help="print one JSON object")

    sub = command("promote", "registry", "put a version in a stage, unless it is worse than the one there", actions)
    sub.add_argument("name", metavar="NAME")
    sub.add_argument("version", metavar="VERSION", type=_at_least(1, int))
    sub.add_argument("--to", choices=stages, required=True)
    sub.add_argument("--force", action="store_true", help="promote even a worse version; this is recorded")
    evidence(sub)

    sub = command("rollback", "registry", "restore the version that a stage held before", actions)
    sub.add_argument("name", metavar="NAME")
    sub.add_argument("--stage", choices=stages, default="production", help="default: production")

    sub = command("history", "registry", "show every change of stage", actions)
    sub.add_argument("name", metavar="NAME")
    sub.add_argument("--json", action="store_true", help="print one JSON list")

    sub = command("protect", "registry", "name relations on which no promotion may get worse", actions)
    sub.add_argument("name", metavar="NAME")
    sub.add_argument("relations", metavar="RELATION", nargs="*")
    sub.add_argument("--clear", action="store_true", help="first drop those protected so far")

    sub = command("serve", "serving", "extract over HTTP; off loopback, DURE_TOKEN must hold a token")
    model(sub)
    trade(sub)
    address(sub, 8000)
    sub.add_argument("--max-megabytes", type=_at_least(0.001), default=16, help="of a request (default: 16)")
    sub.add_argument("--max-documents", type=_at_least(1, int), default=1000, help="in a request (default: 1000)")
    sub.add_argument("--queue", type=_at_least(1, int), default=2000, help="documents that may wait (default: 2000)")
    sub.add_argument("--poll", type=_at_least(0.1), default=5, help="seconds between looks at the stage (default: 5)")

    sub = command("schedule", "scheduling", "retrain and extract on a schedule, from an inbox")
    sub.add_argument("config", metavar="CONFIG", help="a YAML, JSON or TOML file")
    sub.add_argument("--once", action="store_true", help="run each flow now, and exit")
    sub.add_argument("--port", type=int, default=0, help="of the local Prefect server (default: any free one)")

    sub = command("prune", "scheduling", "delete old intermediate files")
    sub.add_argument("--days", type=_at_least(0), default=30, help="keep what was used this recently (default: 30)")
    sub.add_argument("--dry-run", action="store_true", help="only say how much would go")

    sub = command("ui", "services", "compare runs and rounds in MLflow")
    sub.add_argument("--name", help="the model name whose runs to open (default: the newest)")
    sub.add_argument("--port", type=int, help="default: any free one")
    sub.add_argument("--no-browser", action="store_true", help="only print the address")

    sub = command("datasets", "services", "download a public data set")
    sub.add_argument("action", choices=("get",))
    sub.add_argument("name", choices=("redocred",))
    sub.add_argument("--out", metavar="DIR", type=Path, help="default: ./NAME")
    sub.add_argument("--mirror", metavar="URL", help="a folder that holds the same files")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    options, rest = (parser := _parser()).parse_known_args(arguments)
    if options.function == "extract" and not any(word.startswith("-") for word in rest):
        options.corpus += rest  # argparse closes an optional list of arguments at the first option
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    from dure_flows.adapters import console, processes

    processes.collect_rarely()
    console.show_library_notices()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with explained():
            getattr(importlib.import_module(f"dure_flows.cli.{options.module}"), options.function)(options)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        sys.exit(1)
    except (DureError, OSError) as error:
        console.say(f"Error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        console.say("Stopped." + " Run the same command again to resume." * (options.function in _RESUMING))
        sys.exit(130)
