"""The files of an audit's folder."""

VERSION = 1
SUMMARY, CORPUS, SCHEMA, LEDGER = "audit.json", "corpus.jsonl", "schema.json", "review.sqlite"
MISSING, IMPLIED, WRONG, DUPLICATES = "missing", "implied", "wrong", "duplicates"
TITLES = {
    MISSING: "likely missing",
    IMPLIED: "implied by rules",
    WRONG: "probably wrong",
    DUPLICATES: "perhaps one entity",
}
LISTS = {kind: f"{kind}.jsonl" for kind in TITLES}
FILES = (SUMMARY, CORPUS, SCHEMA, *LISTS.values())
"""What an audit writes. It never touches the ledger."""
