"""A checkpoint's page on the Hub."""

import re

from huggingface_hub import ModelCardData
from transformers import PreTrainedConfig

CARD = """\
---
{metadata}
---

# {title}

A translation model with {config.encoder_layers} encoder and {config.decoder_layers} decoder layers of width \
{config.d_model}, made with the `hf_editor` package of hf-knn-diverse. {remark}

```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

name = "..."  # this repository
tokenizer = AutoTokenizer.from_pretrained(name{trust})
model = AutoModelForSeq2SeqLM.from_pretrained(name{trust})
batch = tokenizer(["..."], return_tensors="pt", padding=True)
print(tokenizer.batch_decode(model.generate(**batch, max_new_tokens=256), skip_special_tokens=True))
```
"""


def model_card(config: PreTrainedConfig, remark: str = "") -> str:
    is_editor = config.model_type == "editor"
    languages = [language for language in (config.source_lang, config.target_lang) if language]
    metadata = ModelCardData(
        language=[re.split("[-_]", language)[0].lower() for language in languages],
        library_name="transformers",
        pipeline_tag="translation",
        tags=["editor", "non-autoregressive"] if is_editor else None,
    )
    name = "EDITOR" if is_editor else "An autoregressive baseline"
    title = f"{name}, {' to '.join(languages)}" if languages else name
    trust = ", trust_remote_code=True" * is_editor
    return CARD.format(metadata=metadata.to_yaml(), title=title, trust=trust, config=config, remark=remark)
