"""Giving an EDITOR and its tokenizer the tokens that a new corpus needs."""

import json
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from hf_editor.model.configuration_editor import FORMAT_VERSION, EditorConfig
from hf_editor.model.lexicon_editor import LexiconEntry
from hf_editor.model.modeling_editor import EditorForConditionalGeneration
from hf_editor.model.pretrained_editor import MOST_PIECES, NO_PIECE, PretrainedEncoder
from hf_editor.model.sequences_editor import FIRST_WORD, Origin
from hf_editor.model.tokenization_editor import EditorTokenizer
from hf_editor.token_rows import TokenRows
from hf_knn_diverse.text import Pair

_TOKENS, _HEAD = "transformer.tokens.weight", "transformer.token_head.weight"
_ORIGINS, _PIECES = "transformer.origins.weight", "transformer.pretrained.pieces"


def grown(
    old: EditorForConditionalGeneration,
    subwords: EditorTokenizer,
    pairs: Sequence[Pair],
    words: Sequence[str],
    repairs_matches: bool,
) -> tuple[EditorForConditionalGeneration, EditorTokenizer]:
    """Copies with a token for each new character and word. The model can write every token of the targets."""
    known, cut = subwords.get_vocab(), subwords.backend_tokenizer.model.tokenize
    characters = [each for each, _ in Counter("".join(text for pair in pairs for text in pair)).most_common()]
    spellings = {
        each: [token.id for token in cut(each)] for each in (*characters, *words) if each not in known
    }
    spellings = {each: ids for each, ids in spellings.items() if len(ids) <= MOST_PIECES}
    every_token = [*sorted(known, key=known.__getitem__), *spellings]

    # The tokens that it writes come first. Only a pretrained encoder can read the others.
    pretrained = old.transformer.pretrained
    is_written = (np.arange(len(every_token)) < old.config.vocab_size) | (pretrained is None)
    unsorted = _with_tokens(subwords, every_token, spellings)
    is_written[TokenRows.encode(unsorted, [target for _, target in pairs]).tokens] = True
    order = np.argsort(~is_written, kind="stable")
    tokenizer, new_ids = (
        _with_tokens(subwords, [every_token[each] for each in order], spellings),
        order.argsort().tolist(),
    )
    tokenizer.dictionary = subwords.dictionary
    tokenizer.lexicon = {
        new_ids[source]: LexiconEntry(new_ids[target], *rest)
        for source, (target, *rest) in subwords.lexicon.items()
    }
    tokenizer.repairs_matches = old.config.repairs_matches or repairs_matches
    changes = {
        "vocab_size": int(is_written.sum()),
        "readable_tokens": len(tokenizer) if pretrained else 0,
        "repairs_matches": tokenizer.repairs_matches,
        "settled_share": 0.0,
        "format_version": FORMAT_VERSION,
    }
    model = EditorForConditionalGeneration(EditorConfig(**old.config.to_diff_dict() | changes))

    weights, tokens = old.state_dict(), model.transformer.tokens.weight.detach().clone()
    if pretrained:
        weights[_PIECES] = pretrained.pieces = _with_rows(pretrained.pieces, list(spellings.values()))[order]
        tokens = _like_pretrained(tokens, pretrained)
    tokens[: old.config.vocab_size] = weights[_TOKENS]
    weights[_TOKENS] = weights[_HEAD] = tokens
    if tokenizer.repairs_matches and not old.config.repairs_matches:
        weights[_ORIGINS] = torch.cat([weights[_ORIGINS], weights[_ORIGINS][[Origin.MEMORY]]])
    model.load_state_dict(weights)
    return model, tokenizer


def _with_tokens(
    tokenizer: EditorTokenizer, tokens: list[str], spellings: dict[str, list[int]]
) -> EditorTokenizer:
    """The same tokenizer with these tokens, in this order. A new one is likelier than its old spelling."""
    saved = json.loads(tokenizer.backend_tokenizer.to_str())
    old = saved["model"]["vocab"]
    if saved["model"]["type"] == "Unigram":
        scores = dict(old) | {
            each: sum(old[token][1] for token in ids) + 1 for each, ids in spellings.items()
        }
        saved["model"]["vocab"] = [(each, scores[each]) for each in tokens]
    else:
        saved["model"]["vocab"] = {each: number for number, each in enumerate(tokens)}
    return EditorTokenizer(tokenizer_object=Tokenizer.from_str(json.dumps(saved)))


def _with_rows(pieces: Tensor, spellings: list[list[int]]) -> Tensor:
    """A row more for each spelling, whose tokens have one piece each."""
    rows = torch.full((len(spellings), MOST_PIECES), NO_PIECE)
    for row, ids in zip(rows, spellings, strict=True):
        row[: len(ids)] = pieces[ids, 0]
    return torch.cat([pieces, rows])


def _like_pretrained(random: Tensor, pretrained: PretrainedEncoder) -> Tensor:
    """Embeddings from the main components of the pretrained ones. Some noise tells unknown tokens apart."""
    vectors = pretrained.embeddings(torch.arange(len(random))).float()
    vectors -= vectors[FIRST_WORD:].mean(0)
    components = vectors @ torch.linalg.svd(vectors, full_matrices=False).Vh[: random.shape[1]].T
    tokens = random / 2
    tokens[:, : components.shape[1]] += components / components.std() * random.std()
    return tokens
