"""What the `translate` commands of both packages do with their input and their output."""

import functools
import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hf_knn_diverse.cli.reporting import Report
from hf_knn_diverse.documents import filling
from hf_knn_diverse.documents.candidates import write_translations
from hf_knn_diverse.documents.drafts import Filling
from hf_knn_diverse.documents.lines import read_segments
from hf_knn_diverse.documents.project import project_files
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.reading import check_has_lines, check_text, input_name, is_stdin
from hf_knn_diverse.files.resuming import journal_for, resumed
from hf_knn_diverse.files.writing import check_output, is_stream, open_output
from hf_knn_diverse.results import Candidate, Match, Translation
from hf_knn_diverse.text.source_text import Facts, facts_of

Translate = Callable[[Iterable[Any]], Iterable[Translation]]
Languages = tuple[str | None, str | None]


@dataclass(frozen=True)
class Job:
    """An input and its output: files, folders, or None for the standard stream."""

    input: Path | None
    output: Path | None
    encoding: str
    overwrite: bool
    report: Path | None = None
    refill_fuzzy: bool = False
    include: Sequence[str] = ()

    @property
    def is_project(self) -> bool:
        return self.input is not None and self.input.is_dir()

    @property
    def has_documents(self) -> bool:
        return self.is_project or filling.is_document(self.input)

    def check(self, format: str | None = None) -> None:
        """Find the faults of the files before a model is loaded."""
        if not is_stdin(self.input) and self.input and not self.input.exists():
            raise UserError(f"There is no file {self.input}.")
        if self.is_project and (not self.output or self.output.is_file() or is_stream(self.output)):
            raise UserError(f"{self.input} is a folder. Give a folder as --output too.")
        if not self.is_project:
            check_output(self.output, self.overwrite)
        if self.report:
            check_output(self.report, self.overwrite)
            if self.report.resolve() in (
                each.resolve() for each in (self.input, self.output or Path("-")) if each
            ):
                raise UserError("--report needs a file of its own.")
        if self.include and not self.is_project:
            raise UserError("--include chooses among the files of a folder. Give one as --input.")
        if self.refill_fuzzy and not (self.is_project or filling.is_bilingual(self.input)):
            raise UserError("--refill-fuzzy is for PO, XLIFF and TS files. Leave it out.")
        if not self.has_documents:
            check_has_lines(self.input)
            check_text(self.input, self.encoding)
        elif format:
            raise UserError("Such a file is written in its own format. Leave out --format.")

    def run(
        self,
        translate: Translate,
        recipe: str,
        languages: Languages,
        format: str,
        read: Callable[[Path | None, str], Iterable[Any]] = read_segments,
    ) -> None:
        """Write everything, and then fail if a segment did. A killed run with this `recipe` is resumed."""
        with ExitStack() as stack:
            report = Report(
                stack.enter_context(open_output(self.report, self.overwrite)) if self.report else None
            )

            def resumable(content: object, segments: Iterable[Any]) -> Iterable[Translation]:
                work = translate
                if content and self.output and not is_stream(self.output):
                    identity = repr((content, self.encoding, recipe, version("hf-knn-diverse")))
                    beside = self.output / ".translations" if self.is_project else self.output
                    work = functools.partial(
                        _resumed, stack.enter_context(journal_for(beside, identity)), work
                    )
                return _with_progress(work(segments))

            if self.has_documents:
                self._fill(
                    lambda texts: resumable([(x, facts_of(x)) for x in texts], texts), languages, report
                )
            else:
                translations = resumable(_digest(self.input), read(self.input, self.encoding))
                with open_output(self.output, self.overwrite) as text:
                    write_translations(self._reported(translations, report), text, format)
            report.finish()
        if report.failures:
            listed = "".join(f"\n  {each}" for each in report.failures)
            raise UserError(
                f"{len(report.failures):,} of {input_name(self.input)}'s segments could not be translated. "
                f"All others are written.{listed}"
            )

    def _reported(self, translations: Iterable[Translation], report: Report) -> Iterator[Translation]:
        for number, each in enumerate(translations, 1):
            report.add(input_name(self.input), f"line {number:,}", each)
            yield each

    def _fill(self, translate: Translate, languages: Languages, report: Report) -> None:
        """The entries of all files go to the translator together, each once."""
        assert self.input
        outputs = {self.input: self.output}
        if self.is_project and self.output:
            names = project_files(self.input, self.output, languages, self.include)
            outputs = {self.input / name: self.output / name for name in names}
        requests, texts = [], dict[tuple[str, Facts], str]()
        for path, output in outputs.items():
            check_output(output, self.overwrite)
            request = Filling(path, translate, *languages, self.refill_fuzzy, self.encoding)
            try:
                texts |= {(text, facts_of(text)): text for text in filling.untranslated_entries(request)}
                requests.append(request)
            except (UserError, OSError) as error:
                if not self.is_project:
                    raise
                report.add_unreadable(str(path), str(error))
        found = dict(zip(texts, translate(list(texts.values())), strict=True))
        filled = left = 0
        for request in requests:
            request = replace(request, translate=lambda its: [found[text, facts_of(text)] for text in its])
            done = filling.write_filled(request, outputs[request.path], self.overwrite)
            filled, left = filled + done.filled, left + done.left
            for place, each in done.outcomes:
                report.add(str(request.path), place, each, f"{request.path}: " if self.is_project else "")
        filling.log_filled(self.input, filled, left)


def _digest(path: Path | None) -> str | None:
    if not path or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _with_progress(translations: Iterable[Translation]) -> Iterable[Translation]:
    from tqdm import tqdm

    return tqdm(translations, unit=" segments", leave=False, disable=True if sys.stdout.isatty() else None)


def _resumed(journal: Path, translate: Translate, segments: Iterable[Any]) -> Iterator[Translation]:
    for saved in resumed(journal, segments, lambda rest: map(asdict, translate(rest))):
        candidates = [Candidate(**each) for each in saved["candidates"]]
        yield Translation(
            **saved | {"candidates": candidates, "match": saved["match"] and Match(*saved["match"])}
        )
