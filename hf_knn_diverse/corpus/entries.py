"""What every reader is asked, and what it yields."""

import enum
from dataclasses import dataclass

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.reading import ENCODING
from hf_knn_diverse.text import Pair


class Skipped(enum.Enum):
    """Why an entry gives no pair, in the words of the log."""

    EMPTY = "empty"
    UNTRANSLATED = "untranslated"
    FUZZY = "fuzzy or awaiting review"
    LOCKED = "marked as not to be translated"
    OTHER_LANGUAGE = "in other languages"
    SYSTEM_DEPENDENT = "system-dependent, which only the PO file gives"


Entry = Pair | Skipped


@dataclass(frozen=True)
class ReadOptions:
    """What a corpus cannot say about itself."""

    encoding: str = ENCODING  # of text, CSV, TSV and JSON Lines; the other formats declare their own
    columns: str | None = None  # "SOURCE,TARGET", as names or as numbers from 1
    split: str | None = None  # of a dataset; by default its only split, or else "train"
    subset: str | None = None  # the configuration of a Hub dataset, such as "de-en"

    def __post_init__(self) -> None:
        names = self.column_names
        if names and not (len(names) == len(set(names)) == 2 and all(names)):
            raise UserError(
                f"--columns takes two different names or numbers, such as 1,2, not {self.columns!r}."
            )

    @property
    def column_names(self) -> list[str]:
        return [name.strip() for name in self.columns.split(",")] if self.columns else []


DEFAULT_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class Request:
    """The two languages to read, and how."""

    source_lang: str
    target_lang: str
    options: ReadOptions = DEFAULT_OPTIONS

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_lang, self.target_lang
