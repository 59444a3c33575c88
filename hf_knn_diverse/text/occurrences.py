"""Where and when a stored pair was used, and which of a source's translations that makes the right one."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.source_text import SourceText, margins_of, with_margins_of


class Occurrence(NamedTuple):
    """One entry of a corpus. Stores hold these, so they are part of their format."""

    context: str = ""
    form: int | None = None  # of a plural
    date: str = ""  # as in TMX: 20240131T235959Z
    margins: tuple[str, ...] = ()  # in a program's message: the space around the source, and the target

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Occurrence:
        return cls(**saved)._replace(margins=tuple(saved.get("margins", ())))


class AnnotatedPair(tuple[str, str]):
    """A pair with its occurrences. To any other code, it is a plain tuple."""

    occurrences: tuple[Occurrence, ...]

    def __new__(cls, pair: Iterable[str], occurrences: Iterable[Occurrence] = ()) -> Self:
        made = super().__new__(cls, pair)
        made.occurrences = tuple(each for each in dict.fromkeys(occurrences) if each != Occurrence())
        return made

    @classmethod
    def of_entry(cls, pair: Pair, context: str, form: int | None = None) -> AnnotatedPair:
        """A message of a program, in which even the space around the texts matters."""
        return cls(pair, [Occurrence(context, form, margins=(*margins_of(pair[0]), *margins_of(pair[1])))])


def occurrences_of(pair: Pair) -> tuple[Occurrence, ...]:
    return getattr(pair, "occurrences", ()) or (Occurrence(),)


def newest_first(pairs: Sequence[Pair]) -> list[tuple[str, Occurrence]]:
    """The targets of pairs in the store's order. One without a date is newer than all before it."""
    dated, latest = [], ""
    for pair in pairs:
        for each in occurrences_of(pair):
            latest = max(latest, each.date)
            dated.append((each.date or latest, pair[1], each))
    return [(target, each) for _, target, each in sorted(dated, key=lambda item: item[0])][::-1]


def translation_among(pairs: Sequence[Pair], source: str) -> str:
    """The newest target. For a document's entry, the newest with its context, plural form and margins."""
    found = newest_first(pairs)
    if not isinstance(source, SourceText):
        return with_margins_of(source, found[0][0])
    margins, has_forms = margins_of(source), len({each.form for _, each in found} - {None}) > 1

    def fit(item: tuple[str, Occurrence]) -> tuple[bool, ...]:
        each = item[1]
        is_general = each.form is None and not each.margins  # as a correction from a spreadsheet is
        has_form = each.form == source.facts.form or (is_general and not has_forms)
        return (
            each.context == source.facts.context,
            not each.context,
            has_form,
            each.margins[:2] == margins or is_general,
        )

    target, occurrence = max(found, key=fit)
    return (
        target.join(occurrence.margins[2:])
        if occurrence.margins[:2] == margins
        else with_margins_of(source, target)
    )
