"""`format-1` holds random checkpoints as release 0.1 saved them. They must go on working as they are."""

from pathlib import Path

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

SAVED = Path(__file__).with_name("format-1")


@pytest.mark.parametrize(
    ("recipe", "text"),
    [("default", "nu rosi bako"), ("paper", "veki bako bako bako bako bako veki veki veki bako")],
)
def test_a_checkpoint_of_format_1_still_writes_the_same_text(recipe, text):
    tokenizer = AutoTokenizer.from_pretrained(SAVED / "default")
    model = AutoModelForSeq2SeqLM.from_pretrained(SAVED / recipe, dtype=torch.float64)
    output = model.generate(**tokenizer(["old cat sees dog"], return_tensors="pt"), max_rounds=2)
    assert tokenizer.decode(output[0], skip_special_tokens=True) == text
    assert not model.config.cautious
