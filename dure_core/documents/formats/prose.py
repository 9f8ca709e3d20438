"""Files that are one unlabelled document: plain text, PDF, Word and HTML. A form feed ends each page."""

import re
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any

from dure_core.documents.document import MAX_CHARACTERS, PAGE_END
from dure_core.documents.source import Source
from dure_core.documents.standoff import Notice, Standoff
from dure_core.errors import DureError, Findings

_LARGEST_MARKUP = 100_000_000
_TOO_LARGE = f"it holds more than {_LARGEST_MARKUP // 10**6} MB of markup; split it"
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_SIGNS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_HIDDEN = ("script", "style", "template", "noscript", "svg", "head")
_BLOCKS = re.compile(
    "^(p|div|h[1-6]|li|tr|d[dt]|pre|blockquote|section|article|header|footer|nav|aside|main|caption|figcaption|hr)$"
)


def read(source: Source, format: str, findings: Findings) -> Iterator[tuple[str, Standoff]]:
    with source.guarded(findings):
        text = READERS[format](source, partial(findings.notice, source.place))
        if text.strip():
            yield source.place, Standoff(source.id, text)


def _plain(source: Source, notice: Notice) -> str:
    with source.text(newline="") as stream:
        return stream.read(MAX_CHARACTERS + 1)


def _pdf(source: Source, notice: Notice) -> str:
    import pypdfium2

    pages, length = [], 0
    try:
        with source.bytes() as data, pypdfium2.PdfDocument(data.read()) as pdf:
            for page in pdf:
                # PDFium puts one of two signs where it has joined a word that was broken at a line's end.
                text = re.sub("[\x02\ufffe\r\f]", "", page.get_textpage().get_text_range())
                page.close()
                pages.append(text + PAGE_END)
                if (length := length + len(text)) > MAX_CHARACTERS:
                    break
    except pypdfium2.PdfiumError as error:
        raise DureError(f"it cannot be read ({error}); save it again, without a password") from None
    if all(map(str.isspace, pages)):
        raise DureError("it holds no text, so it is probably a scan; run OCR on it first")
    for _ in filter(str.isspace, pages):
        notice("pages without text, which may need OCR")
    return "".join(pages)


def _word(source: Source, notice: Notice) -> str:
    """Tracked changes count as accepted. Pages end where Word last broke them."""
    import docx

    pieces = [""]

    def walk(element: Any) -> None:
        tag = str(element.tag).removeprefix(_WORD)
        breaks = tag == "br" and element.get(f"{_WORD}type") == "page"
        if tag == "t":
            pieces.append(element.text or "")
        elif breaks or tag == "lastRenderedPageBreak":  # Word also renders the break that a user asked for
            last = next((piece for piece in reversed(pieces) if piece.strip("\n")), PAGE_END)
            pieces.append(PAGE_END * (breaks or last != PAGE_END))
        elif tag in ("footnoteReference", "endnoteReference", "commentReference"):
            notice("footnotes, endnotes and comments, left out")
        elif tag in _WORD_SIGNS:
            pieces.append(_WORD_SIGNS[tag])
        elif tag not in ("del", "moveFrom", "pPr") and not tag.endswith("}Fallback"):
            for child in element:
                walk(child)
            if tag in ("p", "tr"):
                pieces.append("\t" if element.getparent().tag == f"{_WORD}tc" else "\n\n")

    try:
        with source.bytes() as data:
            if sum(p.file_size for p in zipfile.ZipFile(data).infolist() if ".xml" in p.filename) > _LARGEST_MARKUP:
                raise DureError(_TOO_LARGE)
            walk(docx.Document(data).element.body)  # type: ignore[arg-type]
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(error) from None
    return "".join(pieces).rstrip() + PAGE_END


def _html(source: Source, notice: Notice) -> str:
    from bs4 import BeautifulSoup

    with source.bytes() as data:
        if len(markup := data.read(_LARGEST_MARKUP + 1)) > _LARGEST_MARKUP:
            raise DureError(_TOO_LARGE)
    pieces: list[str] = []
    pending: list[Any] = [BeautifulSoup(markup, "lxml")]
    while pending:
        node = pending.pop()
        if type(node) is str:
            pieces.append(node)
        elif node.name is None:
            pieces.append(re.sub(r"[ \t\r\n\f]+", " ", node.get_text()))  # a comment has none
        elif node.name not in _HIDDEN and not node.has_attr("hidden"):
            edge = "\n\n" if _BLOCKS.match(node.name) else {"br": "\n", "td": " ", "th": " "}.get(node.name, "")
            pending += [edge, *reversed(node.contents), edge * (node.name != "br")]
    lines = (" ".join(filter(None, line.split(" "))) for line in "".join(pieces).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


READERS = {"text": _plain, "pdf": _pdf, "word": _word, "html": _html}
