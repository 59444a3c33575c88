"""A file in one language and its translation, such as `en.json` and `de.json`, as a corpus."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from hf_knn_diverse.corpus.entries import Entry, Request, Skipped
from hf_knn_diverse.documents.drafts import Filling
from hf_knn_diverse.documents.resources.formats import parse
from hf_knn_diverse.documents.resources.resource import Resource
from hf_knn_diverse.documents.twins import language_in, twin_of
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.reading import open_bytes
from hf_knn_diverse.text.languages import same_language
from hf_knn_diverse.text.occurrences import AnnotatedPair


def paired_files(paths: Sequence[Path], request: Request) -> list[tuple[Path, Path]]:
    """Each file's twin is found by its name. Failing that, the next file given is the translation."""
    twins: list[tuple[Path, Path]] = []
    lone: list[Path] = []
    for path in map(Path.absolute, paths):
        is_target = _is_in(path, request.target_lang)
        if is_target and (source := twin_of(path, request.source_lang, may_be_unnamed=True)):
            twins.append((source, path))
        elif (not language_in(path) or _is_in(path, request.source_lang)) and (
            target := twin_of(path, request.target_lang)
        ):
            twins.append((path, target))
        else:
            lone.append(path)
    for one, other in itertools.zip_longest(lone[::2], lone[1::2]):
        if (
            not other
            or one.suffix != other.suffix
            or (len(lone) > 2 and not _is_in(other, request.target_lang))
        ):
            raise UserError(
                f"{one} holds one language, and its twin in the other was not found. "
                "Give the source file and then its translation."
            )
        twins.append(
            (other, one)
            if _is_in(one, request.target_lang) or _is_in(other, request.source_lang)
            else (one, other)
        )
    return list(dict.fromkeys(twins))


def read_twins(source_path: Path, target_path: Path, request: Request) -> Iterator[Entry]:
    source, target = (_read(path, request) for path in (source_path, target_path))
    if not source.is_keyed:
        for one, other in itertools.zip_longest(source.texts, target.texts):
            if not one or not other or one.key != other.key:
                path, line = (source_path, one.line) if one else (target_path, other.line)
                raise UserError(
                    f"{source_path} and {target_path} differ in their structure, from line {line:,} of "
                    f"{path.name}. Give them the same headings, paragraphs and lists."
                )
    by_key = {each.key: each.text for each in target.texts}
    for number, (key, text, _) in enumerate(source.texts):
        translation = by_key.get(key, "") if source.is_keyed else target.texts[number].text
        if text == translation and " " in text.strip():  # a copy that awaits its translation
            yield Skipped.UNTRANSLATED
        else:
            yield AnnotatedPair.of_entry((text, translation), key if source.is_keyed else "")


def _is_in(path: Path, lang: str) -> bool:
    return same_language(language_in(path) or "", lang) if language_in(path) else False


def _read(path: Path, request: Request) -> Resource:
    with open_bytes(path) as file:
        return parse(file.read(), Filling(path, encoding=request.options.encoding))
