"""Splitting text into the words that BLEU counts, with sacrebleu's tokenizer for the language."""

import re
from functools import cache
from itertools import islice

from sacrebleu.metrics import BLEU

from hf_knn_diverse.errors import UserError, import_extra
from hf_knn_diverse.metrics.inputs import Lists
from hf_knn_diverse.text.languages import primary_language

_TOKENIZERS = {"ja": "ja-mecab", "zh": "zh", "yue": "zh", "ko": "ko-mecab"}
_TOKENIZERS |= {"jpn": "ja-mecab", "zho": "zh", "kor": "ko-mecab"}  # as NLLB names them
_TOKENIZERS |= dict.fromkeys(["th", "tha", "lo", "lao", "km", "khm", "my", "mya"], "char")  # no spaces
_EXTRAS = {"ja-mecab": ("ipadic", "ja"), "ko-mecab": ("mecab_ko", "ko")}
_SCRIPTS = {  # in order, since Japanese is written with Chinese characters too
    "ja": "[\u3041-\u30fa]",
    "ko": "[\uac00-\ud7a3]",
    "zh": "[\u4e00-\u9fff]",
    "th": "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]",  # with Lao, Burmese and Khmer
}


class WordSplitter:
    """The tokenizer named by `tokenize`, or the one for `target_lang`, or else for the script of `sample`."""

    def __init__(self, sample: Lists, target_lang: str | None = None, tokenize: str | None = None) -> None:
        language = primary_language(target_lang) if target_lang else _language_of_script(sample)
        self.name = tokenize or _TOKENIZERS.get(language, "13a")
        if self.name not in BLEU.TOKENIZERS:
            raise UserError(f"Unknown tokenizer {self.name!r}. Choose from: {', '.join(BLEU.TOKENIZERS)}.")
        if self.name in _EXTRAS:
            import_extra(*_EXTRAS[self.name])
        self._bleu = BLEU(tokenize=self.name)
        self._split = cache(lambda text: self._bleu.tokenizer(text).split())

    def __call__(self, text: str) -> list[str]:
        # No rule of 13a looks across a space, so it need only run once for each distinct word.
        pieces = text.rstrip().split(" ") if self.name == "13a" else [text.rstrip()]
        return [word for piece in pieces for word in self._split(piece)]

    def signature(self, references: Lists) -> str:
        """sacrebleu's signature of a corpus BLEU against these references."""
        counts = {len(texts) for texts in references}
        self._bleu.num_refs = counts.pop() if len(counts) == 1 else -1
        return str(self._bleu.get_signature())


def _language_of_script(sample: Lists) -> str:
    text = "".join(texts[0] for texts in islice(sample, 0, None, 1 + len(sample) // 1000))
    letters = sum(map(str.isalpha, text))
    return next(
        (code for code, script in _SCRIPTS.items() if len(re.findall(script, text)) > letters / 10), ""
    )
