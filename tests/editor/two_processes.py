"""Run by `accelerate launch`: trains each recipe, and saves what every process ended with."""

import sys
from pathlib import Path

import torch
from accelerate import Accelerator

from hf_editor.model.layers_editor import Decoder
from hf_editor.training import loop
from tests.editor.toy import tiny_settings, toy_pairs


def main(folder):
    state, pairs, fills = Accelerator(), toy_pairs(41), []
    token_logits, train = Decoder.token_logits, loop.Run.train

    def counted_logits(decoder, sequences, marked):
        fills[-1] += torch.is_grad_enabled() and marked.any()
        return token_logits(decoder, sequences, marked)

    def counted_loss(*arguments, batch_loss=loop.batch_loss):
        fills.append(0)
        return batch_loss(*arguments)

    def train_and_save(run):
        fills.clear()
        progress = train(run)
        ending = {"weights": run.model.state_dict(), "steps": progress.step, "world": state.num_processes}
        ending |= {
            "tokens": run.data.targets.tokens.tolist(),
            "file": str(run.data.targets.tokens.base.filename),
        }
        torch.save(ending | {"fills": list(map(int, fills))}, f"{run.folder.path}-{state.process_index}.pt")

    Decoder.token_logits, loop.batch_loss, loop.Run.train = counted_logits, counted_loss, train_and_save
    # Batches of one or two pairs, so that some have no placeholder to fill.
    tiny = {"batch_tokens": 24, "accumulation": 2, "max_steps": 20}
    for name, changes in {
        "default": {},
        "paper": {"recipe": "paper"},
        "timed": {"max_minutes": 0.02},
    }.items():
        loop.train(
            pairs if state.is_main_process else [], pairs[:2], folder / name, tiny_settings(**tiny | changes)
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
