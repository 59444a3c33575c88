"""What the `translate` commands of both packages do with their input and their output."""

import functools
import hashlib
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hf_knn_diverse.documents.candidates import write_translations
from hf_knn_diverse.documents.filling import fill_document, is_document
from hf_knn_diverse.documents.lines import read_segments
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.reading import check_has_lines, check_text, input_name, is_stdin
from hf_knn_diverse.files.resuming import journal_for, resumed
from hf_knn_diverse.files.writing import check_output, is_stream, open_output
from hf_knn_diverse.results import Candidate, Translation

logger = logging.getLogger(__name__)

Translate = Callable[[Iterable[Any]], Iterable[Translation]]
_LISTED = 10


@dataclass(frozen=True)
class Job:
    """An input and its output. No file means the standard stream."""

    input: Path | None
    output: Path | None
    encoding: str
    overwrite: bool

    def check(self, format: str | None = None) -> None:
        """Find the faults of the files before a model is loaded."""
        if not is_stdin(self.input) and self.input and not self.input.exists():
            raise UserError(f"There is no file {self.input}.")
        check_output(self.output, self.overwrite)
        if not is_document(self.input):
            check_has_lines(self.input)
            check_text(self.input, self.encoding)
        elif format:
            raise UserError("A PO or XLIFF file is written in its own format. Leave out --format.")

    def run(
        self,
        translate: Translate,
        recipe: str,
        languages: tuple[str | None, str | None],
        format: str,
        read: Callable[[Path | None, str], Iterable[Any]] = read_segments,
        is_stored: Callable[[str], bool] = lambda _: False,
    ) -> None:
        """Write everything, and then fail if a segment did. A killed run with this `recipe` is resumed."""
        report = _Report(is_document(self.input), is_stored)
        with ExitStack() as stack:
            if self.input and self.input.is_file() and self.output and not is_stream(self.output):
                with self.input.open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
                identity = repr((content, self.encoding, recipe, version("hf-knn-diverse")))
                translate = functools.partial(
                    _resumed, stack.enter_context(journal_for(self.output, identity)), translate
                )
            if self.input and is_document(self.input):
                options: dict[str, Any] = dict(zip(("source_lang", "target_lang"), languages, strict=True))
                filled = fill_document(
                    self.input,
                    self.output,
                    lambda texts: report(translate(texts)),
                    overwrite=self.overwrite,
                    **options,
                )
                report.failures = list(filled.failures)
            else:
                with open_output(self.output, self.overwrite) as text:
                    write_translations(report(translate(read(self.input, self.encoding))), text, format)
        report.log()
        if report.failures:
            listed = "".join(f"\n  {each}" for each in report.failures)
            raise UserError(
                f"{len(report.failures):,} of {input_name(self.input)}'s segments could not be translated. "
                f"All others are written.{listed}"
            )


def _resumed(journal: Path, translate: Translate, segments: Iterable[Any]) -> Iterator[Translation]:
    for saved in resumed(journal, segments, lambda rest: map(asdict, translate(rest))):
        yield Translation(**saved | {"candidates": [Candidate(**each) for each in saved["candidates"]]})


@dataclass
class _Report:
    """Passes translations on with a progress bar, and notes those that a person should look at."""

    is_document: bool  # its entries are named by their text, and lines by their number
    is_stored: Callable[[str], bool]
    stored: int = 0
    unknown: Counter[str] = field(default_factory=Counter)
    cut_off: list[str] = field(default_factory=list)
    flagged: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def __call__(self, translations: Iterable[Translation]) -> Iterator[Translation]:
        from tqdm import tqdm

        bar = tqdm(translations, unit=" segments", leave=False, disable=True if sys.stdout.isatty() else None)
        for number, each in enumerate(bar, 1):
            place, first = (
                repr(each.source[:40]) if self.is_document else f"line {number:,}",
                each.candidates[0],
            )
            self.unknown.update(each.unknown_characters)
            self.stored += self.is_stored(each.source)
            if each.error:
                self.failures.append(f"{place} {each.error}")
            if any(candidate.truncated for candidate in each.candidates):
                self.cut_off.append(place)
            if first.flags:
                self.flagged.append(f"{place} ({', '.join(first.flags)})")
            yield each

    def log(self) -> None:
        if self.stored:
            logger.info(
                "Segments that are in the store: %s. Leave them out of a test set.", f"{self.stored:,}"
            )
        if self.unknown:
            counts = ", ".join(
                f"{character!r} in {count:,}" for character, count in self.unknown.most_common(20)
            )
            logger.warning(
                "The model cannot read some characters. Check the source language. Segments: %s.", counts
            )
        for places, message in (
            (self.flagged, "Translations that may not say what their source says: %s, first %s. Check them."),
            (
                self.cut_off,
                "A candidate hit the length limit in %s segments, first %s. Raise --max-new-tokens.",
            ),
        ):
            if places:
                logger.warning(message, f"{len(places):,}", ", ".join(places[:_LISTED]))
