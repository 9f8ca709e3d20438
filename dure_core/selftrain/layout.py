"""The names in a training's result folder, for those who need them without torch."""

MODEL, ROUNDS, REPORT, CARD = "model", "rounds", "report.json", "README.md"
