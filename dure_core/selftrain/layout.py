"""The names in a training's result folder, for those who need them without torch."""

MODEL, ROUNDS, REPORT, REPORT_PAGE, CARD = "model", "rounds", "report.json", "report.html", "README.md"


def texts_name(round_number: int) -> str:
    """Of a file in `ROUNDS`."""
    return f"round-{round_number}-synthetic.jsonl"
