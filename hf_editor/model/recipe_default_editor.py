"""Our heads and roll-in. Training plays the first two rounds of decoding, and corrects each step.

- Reposition decides which tokens stay and which pairs swap, then sorts. It cannot lose or copy a token.
- The placeholder head reads the same decoder pass, so a round takes two passes.
- The token head fills each gap by CTC.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration_editor import EditorConfig
from .ctc_editor import ctc_loss, ctc_tokens
from .layers_editor import Decoder
from .layout_editor import to_numpy, to_tensor
from .noise_editor import damaged_text, sampled_terms
from .oracle_editor import gap_counts, missing_tokens, moving_oracle
from .recipe_editor import Recipe, Reposition, Rules
from .sequences_editor import (
    DELETE,
    EOS,
    MAX_INSERTIONS,
    PLACEHOLDER,
    UNKNOWN,
    Origin,
    Sequences,
    ragged,
    sorted_positions,
)

SWAP_WIDTH = 64
SLACK = 0.5  # spare placeholders for each missing token
# An untrained head asks for few placeholders, which keeps the first steps cheap.
COUNT_PRIOR = -2 * np.log1p(np.arange(MAX_INSERTIONS + 1, dtype=np.float32))
FILL_SHARES = (1.0, 0.3)  # of the rows that go through the token head, in each round of training
EDIT_WEIGHT = 2  # of the other two heads' losses, against the token head's
START_SHARES = {
    "draft": 0.52,  # the one that came with the example
    "empty": 0.13,
    "constraints": 0.12,
    "reference": 0.12,
    "flawed text": 0.05,
    "near match": 0.06,
}


class DefaultRecipe(Recipe):
    def __init__(self, config: EditorConfig) -> None:
        super().__init__()
        width, self.config = config.d_model, config
        self.keep = nn.Linear(width, 1)
        self.swap = nn.Linear(width, 2 * SWAP_WIDTH)
        self.placeholder = nn.Sequential(
            nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, MAX_INSERTIONS + 1)
        )

    def reposition_logits(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """That token i stays, (batch, i), and that it goes after a later token j, (batch, i, j)."""
        earlier, later = self.swap(states).chunk(2, 2)
        swap = (earlier @ later.mT).float() / SWAP_WIDTH**0.5 - 2  # an untrained head keeps the order
        return self.keep(states)[..., 0].float(), swap

    def placeholder_logits(self, states: Tensor) -> Tensor:
        logits = self.placeholder(torch.cat([states[:, :-1], states[:, 1:]], 2)).float()
        return logits + to_tensor(COUNT_PRIOR, logits.device)

    def reposition(self, decoder: Decoder, sequences: Sequences, rules: Rules) -> Reposition:
        states = decoder(sequences)
        keep, swap = map(to_numpy, self.reposition_logits(states))
        # One reference often lacks a word that would do, so the head undervalues the gloss.
        keep = keep + np.float32(rules.gloss_bias) * (sequences.seen_origins == Origin.LEXICON)
        positions = _best_positions(keep, swap, sequences, sequences.is_term & rules.hard_constraints)
        moved = sequences.reposition(positions)
        log_probs = -np.log1p(np.exp(-np.abs(keep)))
        return Reposition(positions, log_probs, moved, _follow(decoder, states, positions, moved))

    def placeholders(self, moved: Sequences, states: Tensor, rules: Rules) -> np.ndarray:
        logits = to_numpy(self.placeholder_logits(states))
        logits[..., 0] -= _penalties(rules.eos_penalty, moved)[:, None]
        return _with_slack(_median_counts(logits))

    def tokens(self, decoder: Decoder, sequences: Sequences, rules: Rules) -> np.ndarray:
        is_placeholder = sequences.ids == PLACEHOLDER
        penalties = _penalties(rules.blank_penalty, sequences).repeat(is_placeholder.sum(1))
        return ctc_tokens(decoder.token_logits(sequences, is_placeholder), is_placeholder, penalties)

    def staying(self, decoder: Decoder, sequences: Sequences) -> tuple[Tensor, Tensor]:
        states = decoder(sequences)
        return F.logsigmoid(self.keep(states)[..., 0]), self.placeholder_logits(states)

    def loss(
        self, decoder: Decoder, reference: Sequences, draft: Sequences, rng: np.random.Generator
    ) -> Tensor:
        """The sum over both rounds, for each reference token."""
        sequences = _starts(reference, draft, rng)
        token_count = reference.lengths.sum()
        losses = []
        for fill_share in FILL_SHARES:
            alignment = moving_oracle(sequences, reference)
            edit_loss, moved, counts, sizes = self._teach_edits(decoder, sequences, alignment)
            losses.append(EDIT_WEIGHT * edit_loss)

            rows = sizes.any(1) & (rng.random(len(sizes)) < fill_share)
            if not rows.any():
                break
            gaps = (sizes > 0) & rows[:, None]
            targets = ragged(
                reference.ids[missing_tokens(alignment, reference) & rows[:, None]], counts[gaps]
            )
            decoder, reference, opened = decoder[rows], reference[rows], moved.insert(sizes)[rows]
            is_placeholder = opened.ids == PLACEHOLDER
            logits = decoder.token_logits(opened, is_placeholder)
            targets[targets >= logits.shape[1]] = UNKNOWN  # a token that it can only keep
            losses.append(ctc_loss(logits, sizes[gaps], targets))
            if smoothing := self.config.label_smoothing:
                losses[-1] = losses[-1].lerp(-logits.float().log_softmax(1).mean(1).sum(), smoothing)
            sequences = opened.fill(ctc_tokens(logits.detach(), is_placeholder))
        return torch.stack(losses).sum() / token_count

    def _teach_edits(
        self, decoder: Decoder, sequences: Sequences, alignment: np.ndarray
    ) -> tuple[Tensor, Sequences, np.ndarray, np.ndarray]:
        """The loss of the first two heads, the oracle's reposition, and each gap's lack and placeholders."""
        states = decoder(sequences)
        positions = sorted_positions(alignment != DELETE, alignment)
        moved = sequences.reposition(positions)
        counts = gap_counts(np.take_along_axis(alignment, positions[:, : moved.ids.shape[1]], 1))
        logits = self.placeholder_logits(_follow(decoder, states, positions, moved))
        labels = decoder.tensor(counts[moved.is_gap].clip(max=MAX_INSERTIONS))
        loss = F.cross_entropy(decoder.pick(logits, moved.is_gap), labels, reduction="sum")
        loss = loss + self._reposition_loss(decoder, states, sequences, alignment)
        return loss, moved, counts, _training_sizes(_median_counts(to_numpy(logits)) * moved.is_gap, counts)

    def _reposition_loss(
        self, decoder: Decoder, states: Tensor, sequences: Sequences, alignment: np.ndarray
    ) -> Tensor:
        keep, swap = self.reposition_logits(states)
        kept = sequences.is_text & (alignment != DELETE)
        swapped = alignment[:, :, None] > alignment[:, None, :]
        pairs = np.triu(kept[:, :, None] & kept[:, None, :], 1)
        pair_weights = pairs * 2 / kept.sum(1).clip(min=2)[:, None, None]  # about 1 for each token
        keep_loss = _binary_loss(decoder, keep, kept, sequences.is_text)
        return keep_loss + _binary_loss(decoder, swap, swapped, pair_weights)


def _penalties(penalty: float, sequences: Sequences) -> np.ndarray:
    """By row. A penalty makes up for the model's own short outputs, and a user's text needs no such push."""
    return np.float32(penalty) * (sequences.origins != Origin.TEXT).all(1)


def _starts(reference: Sequences, draft: Sequences, rng: np.random.Generator) -> Sequences:
    """Every kind of sequence that decoding can start from."""
    kinds = rng.choice(list(START_SHARES), len(reference), p=list(START_SHARES.values()))
    damaged_origins = np.where(kinds == "near match", Origin.MEMORY, Origin.TEXT)[:, None]
    starts = reference.keep(reference.mask & ~reference.is_text)
    starts = draft.where(kinds == "draft", starts)
    starts = sampled_terms(reference, rng).where(kinds == "constraints", starts)
    starts = Sequences.from_tokens(reference.ids, Origin.TEXT).where(kinds == "reference", starts)
    damaged = damaged_text(reference, damaged_origins, rng)
    return damaged.where((kinds == "flawed text") | (kinds == "near match"), starts)


def _training_sizes(guesses: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Placeholders for the model's own guess, as in decoding, but enough and not far too many."""
    guesses = np.where(guesses > 0, guesses.clip(max=2 * counts + 1), counts)
    return np.maximum(_with_slack(guesses), counts + (counts > 0))


def _best_positions(
    keep: np.ndarray, swap: np.ndarray, sequences: Sequences, locked: np.ndarray
) -> np.ndarray:
    """Sort the tokens that stay by how many others are expected before them."""
    words = sequences.is_text & ((keep > 0) | locked)
    places = np.arange(words.shape[1])
    pairs = words[:, :, None] & words[:, None, :] & (places[:, None] < places)
    swaps = (1 + np.tanh(swap / 2)) / 2 * pairs  # a sigmoid that cannot overflow
    ranks = words.cumsum(1) + swaps.sum(2) - swaps.sum(1)
    if (is_tail := sequences.is_tail).any():  # a constraint or a word moves as a whole
        ranks = np.take_along_axis(ranks, np.maximum.accumulate(places * ~is_tail, 1), 1)
    is_end = sequences.ids == EOS
    words[:, 0], ranks[:, 0], ranks[is_end] = True, -1, len(places) + 1
    return sorted_positions(words | is_end, ranks)


def _follow(decoder: Decoder, states: Tensor, positions: np.ndarray, moved: Sequences) -> Tensor:
    """Each token's state, at the token's new place."""
    batch, length, _ = states.shape
    index = np.maximum(positions[:, : moved.ids.shape[1]], 0) + length * np.arange(batch)[:, None]
    return F.embedding(decoder.tensor(index), states.flatten(0, 1))


def _median_counts(logits: np.ndarray) -> np.ndarray:
    """The median, since the mode is 0 whenever the other counts share their probability."""
    mass = np.exp(logits - logits.max(2, keepdims=True)).cumsum(2)
    return (2 * mass >= mass[..., -1:]).argmax(2)


def _with_slack(counts: np.ndarray) -> np.ndarray:
    return np.ceil(counts * (1 + SLACK)).astype(int)


def _binary_loss(decoder: Decoder, logits: Tensor, labels: np.ndarray, weights: np.ndarray) -> Tensor:
    target, weight = decoder.tensor(np.stack([labels, weights], dtype=np.float32))
    return F.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
