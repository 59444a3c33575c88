"""Text in, text out, through `generate` and through CTranslate2.

Both sort their input by length, and give a batch the translator's length limit for its longest source.
"""

import itertools

import torch

from hf_knn_diverse.tokenization.sentence import length_limit


def _sorted_ids(tokenizer, task, sources):
    """Each prompt's ids, the longest first, with its length limit."""
    template, *prompts = tokenizer([task.prompt(source) for source in ["", *sources]])["input_ids"]
    return [(ids, length_limit(len(ids) - len(template))) for ids in sorted(prompts, key=len, reverse=True)]


def generate(model, tokenizer, task, batch_size, **options):
    def run(sources):
        prompts = _sorted_ids(tokenizer, task, sources)
        for start in range(0, len(prompts), batch_size):
            ids, limits = zip(*prompts[start : start + batch_size], strict=True)
            batch = tokenizer.pad({"input_ids": ids}, return_tensors="pt").to(model.device)
            output = model.generate(**batch, **{"max_new_tokens": limits[0]} | options)
            tokenizer.batch_decode(output, skip_special_tokens=True)

    return run


def at_each(batch_sizes, make, *arguments, **options):
    return {f"(batch {size})": make(*arguments, size, **options) for size in batch_sizes}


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


def ctranslate2(engine, tokenizer, task, batch_size, beams):
    def start(batch):
        tokens = [tokenizer.convert_ids_to_tokens(ids) for ids, _ in batch]
        options = {"beam_size": beams, "num_hypotheses": beams, "max_decoding_length": batch[0][1]}
        return engine.translate_batch(tokens, **options, asynchronous=True)

    def run(sources):
        prompts = _sorted_ids(tokenizer, task, sources)
        batches = [start(prompts[first : first + batch_size]) for first in range(0, len(prompts), batch_size)]
        for job in itertools.chain(*batches):
            tokenizer.batch_decode(
                [tokenizer.convert_tokens_to_ids(each) for each in job.result().hypotheses]
            )

    return run
