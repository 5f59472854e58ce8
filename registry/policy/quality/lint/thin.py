"""Descriptions that tell a model nothing that the name does not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from registry.policy.quality.lint.meanings import VERBS, meanings_of
from registry.policy.quality.lint.subject import Note, Subject, listed
from registry.policy.text.words import length_in_words, plain

_PLACEHOLDERS = frozenset(
    plain(
        "|todo|tbd|n/a|none|no description|description|无|暂无|待补充|描述|暂无描述|无描述|なし|説明|없음|설명|ไม่มี|"
        "нет|описание|нет описания|без описания|الوصف|لا يوجد|beschreibung|descripción|descrição"
    ).split("|")
)
_WELL_TOLD_WORDS = 20
_WIDESPREAD = 4
_FIX = "Say in a sentence or two what it returns or changes, and when to choose it."


def thin_descriptions(subjects: Sequence[Subject]) -> Iterator[Note]:
    """Many in one upstream are one fault, usually its generator's, and get one note."""
    groups = defaultdict(list)
    for subject in subjects:
        if fault := _fault(subject):
            groups[subject.group, fault].append(subject)
    for (_, fault), group in groups.items():
        for named in [group] if len(group) >= _WIDESPREAD else [[subject] for subject in group]:
            message = f"{listed([it.name for it in named])} {'has' if len(named) == 1 else 'each have'} {fault}."
            yield Note("thin_description", "warning", tuple(named), message, _FIX)


@lru_cache(maxsize=20_000)
def _fault(subject: Subject) -> str | None:
    text = subject.prose
    if plain(text).casefold().strip(".。 ") in _PLACEHOLDERS:
        return "no description"
    news = set(meanings_of(text)) - set(meanings_of(subject.name)) - subject.named - VERBS
    # Across scripts a repeated word cannot be seen, but a verb and one noun have no room for more than the name.
    is_translation = subject.own_name.isascii() and not any(map(str.isascii, news))
    if news and not (is_translation and len(news) == 1 and subject.said & VERBS and subject.named - VERBS):
        return None
    is_generated = text != subject.description.strip() and "approval" not in subject.description
    # A long name describes the tool by itself. So do well-told parameters, except for what an update replaces.
    nouns, length = subject.named - VERBS - {subject.group}, length_in_words(text)
    is_told = length_in_words(subject.parameter_prose) >= _WELL_TOLD_WORDS and "update" not in subject.named
    if is_generated or not (is_told or length > 4 or len(nouns) > 2):
        return "a description that only repeats its name"
    return None
