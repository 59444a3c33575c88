"""Parsing a PO file, and the source of each plural form."""

import gettext
import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from itertools import chain, count, repeat
from pathlib import Path
from typing import Any, Self

from translate.storage import poparser, pypo

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.reading import is_utf_16
from hf_knn_diverse.text.placeholders import placeholders_match

_MAX_PLURAL_FORMS = 20


@dataclass(frozen=True)
class PluralRule:
    forms: int = 2
    singular: int = 0  # the form for n = 1
    singular_is_shared: bool = False  # with larger numbers, such as 21 in Russian

    @classmethod
    def of(cls, header: dict[str, str], where: object) -> Self | None:
        """The rule in a header. A template has none yet."""
        rule = re.search(r"nplurals\s*=\s*(\d+)\s*;\s*plural\s*=([^;]+)", header.get("Plural-Forms", ""))
        if rule is None:
            return None
        try:
            if not 1 <= int(rule[1]) <= _MAX_PLURAL_FORMS:
                raise ValueError(f"no language has {rule[1]} forms")
            form_of = gettext.c2py(rule[2].strip())  # accepts only gettext's arithmetic
            return cls(int(rule[1]), form_of(1), any(form_of(n) == form_of(1) for n in range(2, 200)))
        except (ValueError, ZeroDivisionError) as error:
            raise UserError(f"{where}: cannot read the Plural-Forms header ({error}). Correct it.") from error

    def sources(self, unit: Any) -> list[str]:
        """The text that each of an entry's translations stands for."""
        singular, *plurals = strings_of(unit.source)
        if not plurals:
            return [singular]
        # A form that also serves 21 needs the number, which "one file" lacks.
        if self.forms == 1 or (self.singular_is_shared and not placeholders_match(singular, plurals[0])):
            singular = plurals[0]
        forms = max([self.forms, *(number for number, text in enumerate(strings_of(unit.target), 1) if text)])
        return [singular if form == self.singular else plurals[0] for form in range(forms)]


def as_gettext_reads_it(content: bytes, path: Path) -> bytes:
    """A file that an editor saved as UTF-16 becomes UTF-8, since a PO file cannot declare that."""
    if not is_utf_16(content):
        return content
    try:
        return re.sub(
            r"(Content-Type:.*?charset= *)[\w-]+", r"\1UTF-8", content.decode("utf-16"), count=1
        ).encode()
    except UnicodeError as error:
        raise UserError(f"{path} is not complete UTF-16 text. Save it as UTF-8.") from error


def parse_po(content: bytes, path: Path) -> pypo.pofile:
    """The library gets decoded lines: given bytes, it misreads Latin-1 and mixed line endings."""
    declared = re.search(rb"Content-Type:.*?charset= *(?!CHARSET)([\w-]+)", content)
    encoding = declared[1].decode() if declared else "utf-8"
    catalog = pypo.pofile(noheader=True)
    lines: list[str] = []
    try:
        for line in content.removeprefix(BOM_UTF8).splitlines():
            lines.append(line.decode(encoding) + "\n")
        poparser.parse_units(poparser.PoParseState(lines, catalog.create_unit), catalog)
    except (UnicodeError, LookupError) as error:
        raise UserError(
            f"{path} is not in the charset {encoding}, at line {len(lines) + 1:,}. "
            "Save it as UTF-8, and declare that in its header."
        ) from error
    except ValueError as error:
        raise UserError(
            f"{path} is not a valid PO file: {error!s:.200}. Correct that line, or save the file as UTF-8."
        ) from error
    catalog.encoding = encoding
    return catalog


def messages_of(catalog: Any) -> list[Any]:
    return [unit for unit in catalog.units if strings_of(unit.source)[0] and not unit.isobsolete()]


def forms_of(unit: Any, rule: PluralRule) -> list[tuple[str, str, int | None]]:
    """The source, the translation and the number of each plural form. A translation may be empty."""
    numbers = count() if len(strings_of(unit.source)) > 1 else [None]
    return list(zip(rule.sources(unit), chain(strings_of(unit.target), repeat("")), numbers, strict=False))


def strings_of(text: Any) -> list[str]:
    """The plural forms that the library hides inside a string."""
    return [str(form) for form in getattr(text, "strings", [text or ""])]
