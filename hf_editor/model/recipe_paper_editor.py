"""The heads and roll-in of EDITOR (Xu and Carpuat 2021), with the multi-task mix of Oya and Yoshinaga."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration_editor import EditorConfig
from .layers_editor import Decoder
from .layout_editor import to_numpy
from .noise_editor import paper_noise
from .oracle_editor import gap_counts, missing_tokens, paper_oracle
from .recipe_editor import Recipe, Reposition, Rules, best_words
from .sequences_editor import DELETE, MAX_INSERTIONS, PLACEHOLDER, Sequences


class PaperRecipe(Recipe):
    def __init__(self, config: EditorConfig) -> None:
        super().__init__()
        self.deletion = nn.Embedding(1, config.d_model)
        self.placeholder = nn.Linear(2 * config.d_model, MAX_INSERTIONS + 1, bias=False)

    def reposition_logits(self, decoder: Decoder, sequences: Sequences, states: Tensor) -> Tensor:
        """(batch, slot, position). Position 0, which BOS never leaves, stands for deletion."""
        vectors = decoder.transformer.tokens(decoder.tensor(sequences.ids[:, 1:]))
        vectors = torch.cat([self.deletion.weight.expand(len(sequences), 1, -1), vectors], 1)
        return (states @ vectors.mT).masked_fill(decoder.tensor(~sequences.mask[:, None]), -torch.inf)

    def placeholder_logits(self, states: Tensor) -> Tensor:
        return self.placeholder(torch.cat([states[:, :-1], states[:, 1:]], 2))

    def reposition(self, decoder: Decoder, sequences: Sequences, rules: Rules) -> Reposition:
        states = decoder(sequences)
        log_probs = to_numpy(self.reposition_logits(decoder, sequences, states).log_softmax(2))
        positions = _best_positions(log_probs, sequences, sequences.is_term & rules.hard_constraints)
        moved = sequences.reposition(positions)
        if not np.array_equal(moved.ids, sequences.ids):
            states = decoder(moved)
        return Reposition(positions, log_probs.max(2), moved, states)

    def placeholders(self, moved: Sequences, states: Tensor, rules: Rules) -> np.ndarray:
        logits = to_numpy(self.placeholder_logits(states))
        logits[..., 0] -= rules.eos_penalty
        return logits.argmax(2)

    def tokens(self, decoder: Decoder, sequences: Sequences, rules: Rules) -> np.ndarray:
        return best_words(decoder.token_logits(sequences, sequences.ids == PLACEHOLDER))[0]

    def staying(self, decoder: Decoder, sequences: Sequences) -> tuple[Tensor, Tensor]:
        states = decoder(sequences)
        log_probs = self.reposition_logits(decoder, sequences, states).log_softmax(2)
        return log_probs.diagonal(0, 1, 2), self.placeholder_logits(states)

    def loss(
        self, decoder: Decoder, reference: Sequences, draft: Sequences, rng: np.random.Generator
    ) -> Tensor:
        from_draft = draft.is_text.any(1) & (rng.random(len(draft)) < 0.5)
        start = draft.where(from_draft, paper_noise(reference, rng))
        reposition_first = from_draft | (rng.random() < 0.5)
        slot_losses = []

        if reposition_first.any():
            losses, moved = self._reposition_losses(decoder, start, reference, reposition_first)
            slot_losses.append(losses)
            start = moved[reposition_first.cumsum() - 1].where(reposition_first, start)

        alignment, _ = paper_oracle(start, reference)
        counts = gap_counts(alignment)[start.is_gap].clip(max=MAX_INSERTIONS)
        gap_logits = decoder.pick(self.placeholder_logits(decoder(start)), start.is_gap)
        placeholder_loss = F.cross_entropy(gap_logits.float(), decoder.tensor(counts), label_smoothing=0.01)

        missing = missing_tokens(alignment, reference)
        blanked = Sequences(np.where(missing, PLACEHOLDER, reference.ids), reference.origins)
        logits = decoder.token_logits(blanked, missing).float()
        words = decoder.tensor(reference.ids[missing])
        token_loss = F.cross_entropy(logits, words, label_smoothing=0.1, reduction="sum") / max(len(words), 1)

        if not reposition_first.all():
            filled = blanked.fill(best_words(logits)[0])
            slot_losses.append(self._reposition_losses(decoder, filled, reference, ~reposition_first)[0])
        return torch.cat(slot_losses).mean() + placeholder_loss + token_loss

    def _reposition_losses(
        self, decoder: Decoder, sequences: Sequences, reference: Sequences, rows: np.ndarray
    ) -> tuple[Tensor, Sequences]:
        """For the marked rows: each slot's loss, and the result of the model's own repositions."""
        decoder, sequences = decoder[rows], sequences[rows]
        logits = self.reposition_logits(decoder, sequences, decoder(sequences)).float()
        labels = paper_oracle(sequences, reference[rows])[1][sequences.mask].clip(min=0)
        losses = F.cross_entropy(
            decoder.pick(logits, sequences.mask), decoder.tensor(labels), reduction="none"
        )
        positions = _best_positions(to_numpy(logits), sequences, np.zeros_like(sequences.mask))
        return losses, sequences.reposition(positions)


def _best_positions(scores: np.ndarray, sequences: Sequences, locked: np.ndarray) -> np.ndarray:
    movable = sequences.is_text & ~locked
    allowed = movable | (sequences.slots == 0)
    best = np.where(allowed[:, None], scores, -np.inf).argmax(2)
    return np.where(movable, np.where(best == 0, DELETE, best), sequences.slots)
