"""Questions as Label Studio's tasks, and its annotations as answers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dure_core.documents.formats.json_files import read_json_records
from dure_core.documents.formats.records import Malformed, optional, required
from dure_core.documents.source import Source
from dure_core.errors import DureError, Findings
from dure_core.files import create_text, json_array, whole
from dure_core.revision.ledger import Ledger, Verdict, reviewer_name
from dure_core.revision.questions import Question
from dure_core.revision.wording import as_html

CONFIGURATION = """<View>
  <Choices name="verdict" toName="question" choice="single-radio" required="true" showInline="true">
    <Choice value="accept" hotkey="a"/>
    <Choice value="reject" hotkey="r"/>
  </Choices>
  <HyperText name="question" value="$html" valueType="text" inline="true"/>
</View>"""
Answer = tuple[str, str, Verdict]
_VERDICTS: dict[str, Verdict] = {"accept": "accept", "reject": "reject"}


def write_tasks(ledger: Ledger, questions: Sequence[Question], path: Path) -> None:
    documents = {key: ledger.document(question) for key, question in {q.document: q for q in questions}.items()}

    def task(question: Question) -> dict[str, Any]:
        document = documents[question.document]
        named = {"candidate": question.key, "list": question.kind, "document": document.id, "score": question.score}
        return {"data": named | {"html": as_html(question, document, ledger.schema)}}

    with whole(path) as scratch, create_text(scratch) as stream:
        stream.writelines(json_array(map(task, questions)))


def read_answers(path: Path) -> list[Answer]:
    """From a JSON or JSON-MIN export."""
    findings, answers = Findings(), list[Answer]()
    for place, task in read_json_records(Source.at(path), findings):
        try:
            answers += _answers(task, place, findings)
        except (Malformed, DureError) as error:
            findings.fault(place, str(error))
    findings.raise_faults()
    if not answers:
        raise DureError(f"{path} holds no answer. Export a project with the configuration that --export prints.")
    findings.log()
    return answers


def _answers(task: Any, place: str, findings: Findings) -> Iterator[Answer]:
    data = optional(task, "data", dict)
    key = required(data or task, "candidate", str)
    if data:
        done = [a for a in optional(task, "annotations", list) or () if not optional(a, "was_cancelled", bool)]
        chosen = [(a.get("completed_by"), _choices(optional(a, "result", list) or ())) for a in done]
    else:
        chosen = [(task.get("annotator"), [task["verdict"]])] if task.get("verdict") else []
    findings.notice(place, "tasks without an answer", not any(choices for _, choices in chosen))
    for who, choices in chosen:
        if len(choices) > 1 or (choices and str(choices[0]).lower() not in _VERDICTS):
            raise Malformed(f"its answer is {choices!r}, and must be one of accept and reject")
        # The number is the same in every kind of export.
        name = reviewer_name(f"label studio user {who.get('id') if isinstance(who, dict) else who}")
        yield from ((name, key, _VERDICTS[str(choice).lower()]) for choice in choices)


def _choices(result: Sequence[Any]) -> list[Any]:
    values = (optional(part, "value", dict) or {} for part in result if optional(part, "from_name", str) == "verdict")
    return [choice for value in values for choice in optional(value, "choices", list) or ()]
