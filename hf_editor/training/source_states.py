"""A frozen encoder's states, computed once for each source."""

import numpy as np
import torch
from torch import Tensor

from hf_editor.model.pretrained_editor import PretrainedEncoder

MOST_BYTES = 2**30  # the states of further sources are computed each time


class SourceStates:
    def __init__(self, encoder: PretrainedEncoder) -> None:
        self.encoder = encoder
        self._kept: dict[bytes, Tensor] = {}
        self._room = MOST_BYTES

    def __call__(self, input_ids: np.ndarray, mask: np.ndarray) -> Tensor:
        """What `PretrainedEncoder.states` gives, rounded to bfloat16."""
        keys = [ids[seen].tobytes() for ids, seen in zip(input_ids, mask, strict=True)]
        rows, new = list({key: row for row, key in enumerate(keys) if key not in self._kept}.values()), {}
        if rows:
            states = self.encoder.states(input_ids[rows], mask[rows]).bfloat16()
            new = dict(
                zip((keys[row] for row in rows), states.split(mask[rows].sum(1).tolist()), strict=True)
            )
            if states.nbytes <= self._room:
                self._kept |= new
                self._room -= states.nbytes
        return torch.cat([new[key] if key in new else self._kept[key] for key in keys]).float()
