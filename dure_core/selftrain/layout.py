"""The names in a training's result folder, for those who need them without torch."""

MODEL, ROUNDS, REPORT, REPORT_PAGE, CARD = "model", "rounds", "report.json", "report.html", "README.md"


def texts_file(round_number: int) -> str:
    return f"{ROUNDS}/round-{round_number}-synthetic.jsonl"
