"""The text that each token adds to a translation."""

import threading
from collections.abc import Callable

import numpy as np

from hf_knn_diverse.tokenization.codec import Codec

_LONGEST_TOKEN = 16  # characters


class TokenTexts:
    """Decodes a token when it is first asked for, since a search meets little of a large vocabulary."""

    def __init__(self, codec: Codec, openers: str, initial_of: Callable[[str], int]) -> None:
        self._codec, self._initial_of = codec, initial_of
        self._openers = set(openers)
        # After the first piece of a longer word, a token shows whether it brings a space.
        (pieces,) = codec.target_pieces(["azqxj"])
        self._anchor = pieces[:1] if codec.decode(pieces[:1]) else pieces[:2]
        self._anchor_text = codec.decode(self._anchor)
        # A letter after it keeps a tokenizer from stripping a space at the end, as Marian's does.
        self._closing = [token for token in [codec.token_id("q")] if token is not None]
        self._texts: dict[int, str] = {}
        self._spellings: dict[str, tuple[int, ...]] = {"": ()}
        self._opens, self._initials = np.empty(0, bool), np.empty(0, np.int64)  # 0 until a token is decoded
        self._lock = threading.Lock()  # batches run side by side

    def text(self, token: int) -> str:
        if token not in self._texts:
            text = self._codec.decode([*self._anchor, token, *self._closing]).removeprefix(self._anchor_text)
            text = text.removesuffix("q") if self._closing else text
            self._texts[token] = text.rstrip(" ") or text  # FSMT's last piece of a word brings the next space
        return self._texts[token]

    def traits(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each token holds one of the openers, and its `initial_of`."""
        with self._lock:
            if (missing := tokens.max() + 1 - len(self._opens)) > 0:
                self._opens, self._initials = (
                    np.pad(each, (0, missing)) for each in (self._opens, self._initials)
                )
            for token in np.unique(tokens[self._initials[tokens] == 0]).tolist():
                self._opens[token] = not self._openers.isdisjoint(self.text(token))
                self._initials[token] = self._initial_of(self.text(token))
            return self._opens[tokens], self._initials[tokens]

    def word(self, text: str) -> tuple[int, ...]:
        """The tokens that write `text` after a space, as the tokenizer would."""
        if " " + text not in self._spellings:
            self._spellings[" " + text] = tuple(self._codec.target_pieces([" " + text])[0])
        return self._spellings[" " + text]

    def spelling(self, text: str) -> tuple[int, ...]:
        """The fewest tokens that write `text`, with no space before it."""
        for rest in (text[start:] for start in reversed(range(len(text))) if text not in self._spellings):
            firsts = {
                end: self._codec.token_id(rest[:end]) for end in range(min(len(rest), _LONGEST_TOKEN), 0, -1)
            }
            ways = [
                (token, *self._spellings[rest[end:]])
                for end, token in firsts.items()
                if token is not None and self.text(token) == rest[:end]
            ]
            tokenized = () if ways else tuple(filter(self.text, self._codec.target_pieces([rest])[0]))
            self._spellings[rest] = min(ways, key=len, default=tokenized)
        return self._spellings[text]
