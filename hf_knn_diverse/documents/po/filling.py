"""Filling a PO file. Its lines are edited in place, since writing it anew would reflow other entries."""

import codecs
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from translate.lang.data import languages as LANGUAGE_FACTS
from translate.storage.pypo import escapeforpo, quoteforpo

from hf_knn_diverse.documents.drafts import ORIGIN, Accept, Filling, Outcome, draft, review_note
from hf_knn_diverse.documents.po.catalog import (
    PluralRule,
    as_gettext_reads_it,
    forms_of,
    messages_of,
    parse_po,
    strings_of,
)
from hf_knn_diverse.documents.po.formats import directives_match, formats_of, may_number_arguments
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.results import Candidate, Translation
from hf_knn_diverse.text.languages import check_declared, normalize, primary_language
from hf_knn_diverse.text.placeholders import placeholders_match
from hf_knn_diverse.text.source_text import entry_text

_MSGSTR = re.compile(r'^msgstr.*(?:\n\s*(?:"|msgstr).*)*', re.MULTILINE)  # every form, to its last line
_FLAGS_OR_LATER = re.compile(r"^(?:#,|#\||msgctxt|msgid)", re.MULTILINE)
_AFTER_NOTES = re.compile(r"^(?:#[:,|]|msgctxt|msgid)", re.MULTILINE)
_MESSAGE = re.compile(r"^(?:msgctxt|msgid)", re.MULTILINE)
_PREVIOUS = re.compile(r"^#\|.*\n", re.MULTILINE)
_OUR_COMMENTS = re.compile(rf"^(?:# Alternative(?:\[\d+\])?|#\. {ORIGIN}): .*\n", re.MULTILINE)
_UTF_8 = {"Content-Type": "text/plain; charset=UTF-8"}


def fill(content: bytes, filling: Filling) -> tuple[bytes, list[Outcome]]:
    """The new file, and what became of each untranslated entry."""
    path, source_lang, target_lang = filling.path, filling.source_lang, filling.target_lang
    content = as_gettext_reads_it(content, path)
    catalog = parse_po(content, path)
    header = catalog.parseheader()
    check_declared(header.get("X-Source-Language"), source_lang, path)
    check_declared(header.get("Language"), target_lang, path)
    fields = _missing_fields(catalog, path, header.get("Language") or target_lang)
    rule = PluralRule.of(header | fields, path) or PluralRule()

    def open_forms(unit: Any) -> list[tuple[str, str, int | None]]:
        """As `forms_of`, without the translations that are to be redone."""
        is_redone = filling.refill_fuzzy and unit.isfuzzy()
        return [(source, "" if is_redone else target, form) for source, target, form in forms_of(unit, rule)]

    entries = [(unit, open_forms(unit)) for unit in messages_of(catalog)]
    entries = [
        (unit, forms) for unit, forms in entries if not all(text for _, text, _ in forms[: rule.forms])
    ]
    requests = [
        _request(unit, source, form, rule)
        for unit, forms in entries
        for source, text, form in forms
        if not text
    ]
    drafts, file, outcomes = iter(draft(requests, filling.translate)), _Entries(content, catalog), []
    for unit, forms in entries:
        made = {form: next(drafts) for _, text, form in forms if not text}
        # A plural is reported by its weakest form.
        weakest = min(made.values(), key=lambda each: (not each.error, each.candidates[0].confidence or 0))
        outcomes.append(Outcome(f"line {unit.line_number:,}", weakest))
        if not weakest.error:
            texts = [[text] if text else made[form].texts for _, text, form in forms]
            file[unit] = _annotated(_filled(file[unit], unit, texts), weakest)

    encoding = catalog.encoding
    if "Content-Type" in fields or not _can_encode(file.text(), encoding):
        fields, encoding = fields | _UTF_8, "utf-8"
    if fields:
        _update_header(file, catalog.header(), header | fields)
    return file.bom + file.text().encode(encoding), outcomes


def _request(unit: Any, source: str, form: int | None, rule: PluralRule) -> tuple[str, Accept]:
    """The text to translate for one form, and the test of a candidate. msgfmt compares it with the plural."""
    formats, plural = formats_of(unit), strings_of(unit.source)[-1]
    may_omit = form == rule.singular and not rule.singular_is_shared and rule.forms > 1
    if not directives_match(plural, source, formats, may_omit):
        source = plural

    def accept(candidate: Candidate) -> bool:
        is_valid = directives_match(plural, candidate.text, formats, may_omit)
        return is_valid and (candidate.stored or placeholders_match(source, candidate.text))

    return entry_text(source, unit.getcontext(), form, may_number_arguments(formats)), accept


class _Entries:
    """A file's text, cut where each entry starts. Entries are edited with LF and keep the file's endings."""

    def __init__(self, content: bytes, catalog: Any) -> None:
        self.bom = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        lines = [line.decode(catalog.encoding) for line in content.removeprefix(self.bom).splitlines(True)]
        self._newline = "\r\n" if b"\r\n" in content else "\n"
        starts = [0, *(unit.line_number - 1 for unit in catalog.units), len(lines)]
        self._texts = {start: "".join(lines[start:end]) for start, end in pairwise(starts)}

    def __getitem__(self, unit: Any) -> str:
        return re.sub("\r\n?", "\n", self._texts[unit.line_number - 1])

    def __setitem__(self, unit: Any, text: str) -> None:
        self._texts[unit.line_number - 1] = text.replace("\n", self._newline)

    def prepend(self, text: str) -> None:
        self._texts[0] = text.replace("\n", self._newline) + self._texts[0]

    def text(self) -> str:
        return "".join(self._texts.values())


def _filled(entry: str, unit: Any, forms: list[list[str]]) -> str:
    """The best text of each form as its msgstr, the others as comments, and the fuzzy flag."""
    indices = [f"[{index}]" for index in range(len(forms))] if unit.hasplural() else [""]
    numbered = list(zip(indices, forms, strict=True))
    entry = _with_msgstr(entry, {index: texts[0] for index, texts in numbered})
    if not unit.isfuzzy():
        entry = _FLAGS_OR_LATER.sub(
            lambda start: "#, fuzzy," if start[0] == "#," else "#, fuzzy\n" + start[0], entry, count=1
        )
    comments = [
        f"# Alternative{index}: {escapeforpo(text)}\n" for index, texts in numbered for text in texts[1:]
    ]
    earlier = zip(numbered, strings_of(unit.target), strict=False)
    comments += [
        f"# Was{index}: {escapeforpo(old)}\n" for (index, new), old in earlier if old and old != new[0]
    ]
    return "".join(comments) + _OUR_COMMENTS.sub("", entry)


def _annotated(entry: str, translation: Translation) -> str:
    """With a note for the reviewer. A near match's source goes where editors show its differences from."""
    if not (note := review_note(translation)):
        return entry
    previous = ""
    if translation.match and translation.kind == "near":
        previous = "#| msgid " + "\n#| ".join(quoteforpo(translation.match.source)) + "\n"
    entry = _MESSAGE.sub(lambda start: previous + start[0], _PREVIOUS.sub("", entry), count=1)
    return _AFTER_NOTES.sub(lambda start: f"#. {ORIGIN}: {note}\n{start[0]}", entry, count=1)


def _with_msgstr(entry: str, texts: dict[str, str]) -> str:
    lines = [f"msgstr{index} " + "\n".join(quoteforpo(text)) for index, text in texts.items()]
    return _MSGSTR.sub(lambda _: "\n".join(lines), entry, count=1)


def _missing_fields(catalog: Any, path: Path, language: str | None) -> dict[str, str]:
    """What a template's header leaves open, and `msgfmt --check` asks for."""
    header, fields = catalog.parseheader(), {}
    if language and not header.get("Language"):
        fields["Language"] = language.replace("-", "_")
    if not re.search("charset=(?!CHARSET)", header.get("Content-Type", "")):
        fields |= _UTF_8
    if PluralRule.of(header, path) is None and any(unit.hasplural() for unit in messages_of(catalog)):
        known = {normalize(code): facts for code, facts in LANGUAGE_FACTS.items()}
        facts = language and (known.get(normalize(language)) or known.get(primary_language(language)))
        if not facts:
            raise UserError(
                f"{path} has plurals but no Plural-Forms header. Create it with msginit --locale."
            )
        fields["Plural-Forms"] = f"nplurals={facts[1]}; plural={facts[2]};"
    return fields


def _update_header(file: _Entries, unit: Any, fields: dict[str, str]) -> None:
    text = {"": "".join(f"{name}: {value}\n" for name, value in fields.items())}
    if unit is None:
        file.prepend(_with_msgstr('msgid ""\nmsgstr ""\n\n', text))
    else:
        file[unit] = _with_msgstr(file[unit], text)


def _can_encode(text: str, encoding: str) -> bool:
    return text.encode(encoding, "ignore").decode(encoding) == text
