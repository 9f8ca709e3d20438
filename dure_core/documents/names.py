"""Which words name an entity beyond their own document."""

import re

_PRONOUNS = (
    "i|me|my|we|us|our|you|your|he|him|his|she|her|hers|it|its|they|them|their|theirs|(?:him|her|it|my)self|themselves|"
    "who|whom|whose|which|this|that|these|those|here|there|both|one|"
    "er|sie|es|ihn|ihm|ihr|il|elle|ils|elles|lui|él|ella|ellos|ele|ela|hij|zij|он|она|они|[他她它]们?|彼女?"
)
_VAGUE = re.compile(rf"(?i:{_PRONOUNS})|(?:[Tt]h(?:e|is|at|ese|ose)|[Aa]n?|[Hh](?:is|er)|[Ii]ts|[Tt]heir) [a-z ]+")
_PERSON = re.compile(
    r"(?<![a-z])(per|pers|persons?|people|humans?|individuals?|names?|unknown|authors?|actors?|artists?|athletes?|"
    r"characters?|clients?|customers?|doctors?|employees?|executives?|founders?|judges?|lawyers?|patients?|players?|"
    r"politicians?|researchers?|scientists?|speakers?|suspects?|victims?|writers?|persona|personne)(?![a-z])"
)
_NOT_NAMES = re.compile(r"\b(?:mrs?|ms|miss|dr|prof|professor|sir|lady|lord|president|judge|van|von|der?|la|jr|sr)\b")


def is_vague(words: str) -> bool:
    """A pronoun, or a description such as "the company". "US" and "IT" are names."""
    return bool(_VAGUE.fullmatch(words)) and not (len(words) > 1 and words.isupper())


def is_person_type(kind: str) -> bool:
    return bool(_PERSON.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", kind).lower()))


def is_bare_surname(name: str) -> bool:
    """For a person: one word, titles apart. A script without case writes a whole name as one word."""
    words = re.findall(r"\w[\w'\u2019-]*", _NOT_NAMES.sub("", re.sub(r"\s*-\s*", "-", name.casefold())))
    return len(words) < 2 and (name.lower() != name.upper() or len(name) < 2)
