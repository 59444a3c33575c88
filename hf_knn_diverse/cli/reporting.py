"""What a `translate` command tells of its work: a summary in its log, and JSON for other programs."""

import json
import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import TextIO

from hf_knn_diverse.documents.candidates import as_json
from hf_knn_diverse.results import Translation

logger = logging.getLogger(__name__)

_LISTED = 10


@dataclass
class Report:
    """Notes the translations that a person should look at. With a `file`, each is written to it at once."""

    file: TextIO | None
    kinds: Counter[str] = field(default_factory=lambda: Counter(exact=0, near=0, new=0))
    unknown: Counter[str] = field(default_factory=Counter)
    cut_off: list[str] = field(default_factory=list)
    flagged: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    _has_begun: bool = False

    def add(self, path: str, place: str, translation: Translation, prefix: str = "") -> None:
        """`prefix` names the file in the log."""
        if not translation.source.strip() and not translation.error:
            return
        self.unknown.update(translation.unknown_characters)
        if translation.error:
            self.failures.append(f"{prefix}{place} {translation.error}")
        else:
            self.kinds[translation.kind] += 1
        if any(candidate.truncated for candidate in translation.candidates):
            self.cut_off.append(prefix + place)
        if flags := translation.candidates[0].flags:
            self.flagged.append(f"{prefix}{place} ({', '.join(flags)})")
        kind = "failed" if translation.error else translation.kind
        self._write({"file": path, "place": place, "kind": kind} | as_json(translation))

    def add_unreadable(self, path: str, error: str) -> None:
        self.failures.append(error)
        self._write({"file": path, "kind": "failed", "error": error})

    def finish(self) -> None:
        if self.file:
            summary = dict(self.kinds) | {"flagged": len(self.flagged), "failed": len(self.failures)}
            start = "" if self._has_begun else '{"segments": ['
            self.file.write(f'{start}\n], "summary": {json.dumps(summary)}}}\n')
        if self.kinds["exact"] or self.kinds["near"]:
            exact, near, new = (f"{count:,}" for count in self.kinds.values())
            logger.info("Segments that are in the store: %s. Near matches: %s. New: %s.", exact, near, new)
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

    def _write(self, record: dict[str, object]) -> None:
        if self.file:
            start = "," if self._has_begun else '{"segments": ['
            self.file.write(f"{start}\n{json.dumps(record, ensure_ascii=False)}")
            self._has_begun = True
