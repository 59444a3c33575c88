"""Model cards, and uploading a trained folder."""

from pathlib import Path

from huggingface_hub import HfApi, ModelCardData
from transformers import PreTrainedConfig

from hf_knn_diverse.errors import UserError

# What a checkpoint consists of. The state of an unfinished run, and anything else in the folder, stays here.
UPLOADED = [
    "*config.json",
    "tokenizer.json",
    "lexicon.json",
    "model*.safetensors*",
    "*_editor.py",
    "README.md",
]

CARD = """\
---
{metadata}
---

# {title}, {source} to {target}

A translation model with {config.encoder_layers} encoder and {config.decoder_layers} decoder layers of width \
{config.d_model}, trained from scratch with `hf-editor train`.
It scored BLEU {bleu:.1f} on its own dev set after {step:,} steps. It knows only its training corpus.

```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

name = "..."  # this repository
tokenizer = AutoTokenizer.from_pretrained(name{trust})
model = AutoModelForSeq2SeqLM.from_pretrained(name{trust})
batch = tokenizer(["..."], return_tensors="pt", padding=True)
print(tokenizer.batch_decode(model.generate(**batch, max_new_tokens=256), skip_special_tokens=True))
```
"""


def model_card(config: PreTrainedConfig, step: int, bleu: float) -> str:
    is_editor = config.model_type == "editor"
    metadata = ModelCardData(
        language=[
            language.replace("_", "-").partition("-")[0].lower()
            for language in (config.source_lang, config.target_lang)
        ],
        library_name="transformers",
        pipeline_tag="translation",
        tags=["editor", "non-autoregressive"] if is_editor else None,
    )
    return CARD.format(
        metadata=metadata.to_yaml(),
        title="EDITOR" if is_editor else "An autoregressive baseline",
        source=config.source_lang,
        target=config.target_lang,
        trust=", trust_remote_code=True" * is_editor,
        config=config,
        step=step,
        bleu=bleu,
    )


def push_folder(folder: Path, repo_id: str, private: bool = True) -> str:
    """Upload a trained model with its tokenizer, code and card. Returns the repository's URL."""
    if not all((folder / name).is_file() for name in ("config.json", "tokenizer.json")):
        raise UserError(f"{folder} holds no model. Give the --output folder of hf-editor train.")
    api = HfApi()
    url = api.create_repo(repo_id, private=private, exist_ok=True)
    api.upload_folder(repo_id=url.repo_id, folder_path=folder, allow_patterns=UPLOADED)
    return str(url)
