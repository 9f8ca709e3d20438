"""The arguments of every command. Each command's module is imported only when it runs."""

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from dure_core.errors import DureError

_CORPUS = "a file, folder or glob of DocRED JSON or JSON Lines, gzipped or not"
_MODEL = "a model folder, models:/NAME/VERSION or models:/NAME@ALIAS"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "dure",
        description="Document-level relation extraction by dual self-training.",
        epilog="Start with: dure demo",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        sub.set_defaults(module=module, function=name)
        return sub

    def corpus(sub: argparse.ArgumentParser, flag: str, summary: str, required: bool = False) -> None:
        sub.add_argument(
            flag, metavar="CORPUS", nargs="+", action="extend", default=[], required=required, help=summary
        )

    def schema(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("--schema", metavar="FILE", type=Path, help="the relations and types that are allowed")

    def frequent(sub: argparse.ArgumentParser) -> None:
        sub.add_argument(
            "--frequent",
            metavar="R,R,...",
            type=lambda text: [name.strip() for name in text.split(",") if name.strip()],
            help="the relations outside the long tail (default: the training set's ten commonest)",
        )

    def output(sub: argparse.ArgumentParser, docred: str) -> None:
        sub.add_argument("corpus", metavar="CORPUS", nargs="+", help=_CORPUS)
        sub.add_argument("--out", metavar="FILE", type=Path, required=True)
        sub.add_argument("--format", choices=("jsonl", "docred"), default="jsonl", help=f"docred: {docred}")

    def model(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("model", metavar="MODEL", help=_MODEL)
        sub.add_argument("--device", help="cpu or cuda:N (default: the first GPU, else the CPU)")

    sub = command("demo", "training", "train on an example corpus and show extracted triples")
    sub.add_argument("--out", metavar="DIR", type=Path, default=Path("dure-demo"), help="default: dure-demo")

    sub = command("validate", "corpora", "check corpora; exit 0 when usable, 1 when not")
    sub.add_argument("corpora", metavar="CORPUS", nargs="+", help=_CORPUS)
    schema(sub)
    sub.add_argument("--json", action="store_true", help="print one JSON object")

    sub = command("train", "training", "train an extractor; run it again to resume")
    corpus(sub, "--labelled", _CORPUS, required=True)
    corpus(sub, "--dev", "tunes the threshold and picks the round (default: split off the labelled corpus)")
    corpus(sub, "--unlabelled", "documents with entities, for the rounds to label")
    corpus(sub, "--test", "scored once, with the chosen model")
    schema(sub)
    frequent(sub)
    sub.add_argument("--preset", help="cpu, base or paper (default: base with a GPU, cpu without)")
    sub.add_argument("--config", metavar="FILE", type=Path, help="settings in YAML, JSON or TOML")
    sub.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="such as rounds, epochs, seed")
    sub.add_argument("--name", default="dure", help="the MLflow experiment and registered model (default: dure)")
    sub.add_argument("--out", metavar="DIR", type=Path, required=True, help="DIR/model is the chosen model")

    sub = command("extract", "models", "find the relations in documents")
    model(sub)
    output(sub, "leaderboard rows")

    sub = command("evaluate", "corpora", "score predictions against gold documents")
    sub.add_argument("gold", metavar="GOLD", help=_CORPUS)
    sub.add_argument("predictions", metavar="PREDICTIONS", help="what `dure extract` wrote")
    corpus(sub, "--train", "the training set, for Ign F1 and the frequent relations")
    frequent(sub)
    sub.add_argument("--json", action="store_true", help="print one JSON object")

    output(command("convert", "corpora", "write a corpus in another format"), "DocRED documents")

    sub = command("generate", "models", "write texts that express a triple")
    model(sub)
    sub.add_argument("--triple", nargs=3, metavar=("HEAD", "RELATION", "TAIL"), required=True)
    sub.add_argument("--samples", default="8", help="default: 8")
    sub.add_argument("--temperature", default="0.8", help="default: 0.8")
    sub.add_argument("--seed", default="0", help="default: 0")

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
    options = _parser().parse_args(arguments)
    from dure_flows.adapters import console

    console.show_library_notices()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        getattr(importlib.import_module(f"dure_flows.cli.{options.module}"), options.function)(options)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        sys.exit(1)
    except (DureError, OSError) as error:
        console.say(f"Error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        console.say("Stopped." + " Run the same command again to resume." * (options.module == "training"))
        sys.exit(130)
