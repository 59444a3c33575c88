"""Sizes past which input is refused."""

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.text.source_text import Facts, SourceText

MAX_SEGMENT_CHARACTERS = 100_000
MAX_LINE_CHARACTERS = 20_000_000  # a JSON line holds many segments
MAX_DOCUMENT_BYTES = 2**29  # such a file is translated in memory
MAX_EXPANSION = 200  # text compresses 3 to 5 times, and verbose XML up to about 50 times
EXPANSION_ALLOWANCE_BYTES = 32 * 2**20  # a small file may be as repetitive as it likes


def length_fault(text: str) -> str | None:
    if len(text) <= MAX_SEGMENT_CHARACTERS:
        return None
    return f"has {len(text):,} characters, and the limit is {MAX_SEGMENT_CHARACTERS:,}. Split it up."


def with_length_checked(text: str) -> str:
    """The text, marked with an error if it is over the limit."""
    return SourceText(text, Facts(error=fault)) if (fault := length_fault(text)) else text


def check_expansion(packed_bytes: int, unpacked_bytes: int, where: object) -> None:
    if unpacked_bytes > max(EXPANSION_ALLOWANCE_BYTES, MAX_EXPANSION * packed_bytes):
        raise UserError(
            f"{where} expands to more than {MAX_EXPANSION} times its size, which is the limit. "
            "If you trust it, unpack it or save it as TSV."
        )
