"""Text in, text out, through `generate` and through CTranslate2. Both get input sorted by length."""

import functools
import itertools

import torch


def _limit(source_tokens):
    return 3 * source_tokens + 10


def generate(model, tokenizer, prompts, batch_size, **options):
    def run():
        ordered = sorted(prompts, key=lambda prompt: len(tokenizer(prompt)["input_ids"]))
        for start in range(0, len(ordered), batch_size):
            batch = tokenizer(ordered[start : start + batch_size], return_tensors="pt", padding=True).to(
                model.device
            )
            ids = model.generate(**batch, **{"max_new_tokens": _limit(batch["input_ids"].shape[1])} | options)
            tokenizer.batch_decode(ids, skip_special_tokens=True)

    return run


def at_each(batch_sizes, make, *arguments, **options):
    return {f"(batch {size})": make(*arguments, size, **options) for size in batch_sizes}


@functools.cache
def ctranslate2_engine(model_name, cache, compute_type, side_by_side):
    """Side by side, each thread has a batch of its own. That is faster, once there are several."""
    import ctranslate2

    folder = cache / "ctranslate2"
    if not folder.exists():
        ctranslate2.converters.TransformersConverter(model_name).convert(str(folder))
    threads = torch.get_num_threads()
    workers = threads if side_by_side else 1
    engine = ctranslate2.Translator(
        str(folder), compute_type=compute_type, inter_threads=workers, intra_threads=threads // workers
    )
    torch.set_num_threads(threads)  # the two share OpenMP, whose setting it has changed
    return engine


def ctranslate2(engine, tokenizer, prompts, batch_size, beams):
    def start(batch):
        options = {"beam_size": beams, "num_hypotheses": beams, "max_decoding_length": _limit(len(batch[0]))}
        return engine.translate_batch(batch, **options, asynchronous=True)

    def run():
        tokens = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(prompts)["input_ids"]]
        tokens.sort(key=len, reverse=True)
        batches = [start(tokens[first : first + batch_size]) for first in range(0, len(tokens), batch_size)]
        for job in itertools.chain(*batches):
            tokenizer.batch_decode(
                [tokenizer.convert_tokens_to_ids(each) for each in job.result().hypotheses]
            )

    return run
