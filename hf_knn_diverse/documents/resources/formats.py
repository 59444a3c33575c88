"""The formats by their suffixes, and translating a file of any of them."""

import pkgutil
from pathlib import Path

from hf_knn_diverse.documents.drafts import Accept, Filling, Outcome, draft
from hf_knn_diverse.documents.resources.resource import Resource, Text
from hf_knn_diverse.files.kinds import format_suffix
from hf_knn_diverse.text.placeholders import placeholders_match
from hf_knn_diverse.text.sentences import has_words
from hf_knn_diverse.text.source_text import entry_text

# Named, not imported, so that only the format in use loads its library.
PARSERS = {
    ".xml": "android:parse",
    **dict.fromkeys([".json", ".arb"], "json_files:parse"),
    ".properties": "key_values:parse_properties",
    ".strings": "key_values:parse_strings",
    **dict.fromkeys([".md", ".markdown"], "markdown:parse"),
    ".srt": "subtitles:parse",
}
_WITHOUT_NUMBERED_ARGUMENTS = (".json", ".arb", ".md", ".markdown", ".srt")  # what formats them is unknown


def parse(content: bytes, filling: Filling) -> Resource:
    name = PARSERS.get(format_suffix(filling.path), "plain:parse")
    return pkgutil.resolve_name(f"{__package__}.{name}")(content, filling)


def fill(content: bytes, filling: Filling) -> tuple[bytes, list[Outcome]]:
    """A text that cannot be translated stays as it is."""
    resource = parse(content, filling)
    wanted = {number: each for number, each in enumerate(resource.texts) if has_words(each.text)}
    requests = [_request(each, resource, filling.path) for each in wanted.values()]
    made = dict(zip(wanted, draft(requests, filling.translate), strict=True))
    texts = [
        made[number].texts[0] if number in made and not made[number].error else None
        for number in range(len(resource.texts))
    ]
    return resource.write(texts), [
        Outcome(f"line {wanted[number].line:,}", made[number]) for number in wanted
    ]


def _request(text: Text, resource: Resource, path: Path) -> tuple[str, Accept]:
    may_number = format_suffix(path) not in _WITHOUT_NUMBERED_ARGUMENTS
    source = entry_text(text.text, text.key if resource.is_keyed else "", may_number_arguments=may_number)
    return source, lambda each: placeholders_match(source, each.text) and resource.accepts(source, each.text)
