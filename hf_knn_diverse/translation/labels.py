"""Translating the labels of links, which a sentence's search carries over unchanged."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hf_knn_diverse.results import Translation
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.links import label_of, with_label
from hf_knn_diverse.text.placeholders import VERBATIM, identity_of, placeholders_match
from hf_knn_diverse.translation.paragraphs import Translate

_NAME = re.compile(r"\S*(?:\w[._/]\w|\(\)|[a-z][A-Z])\S*")  # such as a function's or a file's


def with_labels_translated(translations: Sequence[Translation], translate: Translate) -> list[Translation]:
    """A link that a related pair has too takes its label from there. Other labels are translated alone."""
    links = [{link: _stored(link, each.related) for link in _links(each.source)} for each in translations]
    labels = {label_of(link) for its in links for link, stored in its.items() if not stored}
    wanted = sorted(label for label in labels if not _NAME.fullmatch(label))
    found = dict(zip(wanted, translate(wanted) if wanted else (), strict=True))

    def translated(link: str) -> str:
        label = label_of(link)
        text = found[label].texts[0] if label in found else ""
        made = with_label(link, text if label.endswith(".") else text.removesuffix("."))
        return made if text and VERBATIM.fullmatch(made) and placeholders_match(link, made) else link

    def finished(translation: Translation, its: dict[str, str | None]) -> Translation:
        new = {link: stored or translated(link) for link, stored in its.items()}
        candidates = [
            each
            if each.stored
            else replace(each, text=VERBATIM.sub(lambda x: new.get(x[0], x[0]), each.text))
            for each in translation.candidates
        ]
        return replace(translation, candidates=candidates)

    return [finished(each, its) if its else each for each, its in zip(translations, links, strict=True)]


def _links(text: str) -> list[str]:
    return list(filter(label_of, VERBATIM.findall(text)))


def _stored(link: str, pairs: Iterable[Pair]) -> str | None:
    in_targets = (each for source, target in pairs if link in source for each in _links(target))
    return next((each for each in in_targets if identity_of(each) == identity_of(link)), None)
