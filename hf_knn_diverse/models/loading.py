"""Loading a model by name, and telling one model from another."""

import hashlib
from pathlib import Path
from pickle import UnpicklingError

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from torch import nn
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.pytorch_utils import Conv1D
from transformers.utils import cached_file, find_adapter_config_file

from hf_knn_diverse.errors import UserError, import_extra
from hf_knn_diverse.models.adapters import unwrapped

_SAMPLES_PER_MATRIX = 16_384


def load_model(
    name: str, device: str | torch.device | None = None, prefers_cache: bool = False
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Load from a folder or the Hub, onto a GPU if there is one. No code from the model is run.

    If it `prefers_cache`, the Hub is not asked for a newer version of a model that is here in full.
    """
    device = choose_device(device)
    if (Path(name).is_absolute() or name.startswith(".") or name.count("/") > 1) and not Path(name).exists():
        raise UserError(
            f"Cannot load the model {name!r}: there is no such folder. If it has moved, give its place with "
            "--model (model= in Python)."
        )
    try:
        is_local = prefers_cache and _is_cached(name)
        options = {"trust_remote_code": False, "local_files_only": is_local}
        if not is_local and find_adapter_config_file(name) and not _has_own_config(name):
            return _load_adapter(name, device)
        config = AutoConfig.from_pretrained(name, **options)
        if any(kind.endswith("ForMaskedLM") for kind in config.architectures or ()):
            raise ValueError("it is an encoder, which cannot generate text")
        auto = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        dtype = torch.float32 if device.type == "cpu" else "auto"
        model = auto.from_pretrained(name, config=config, dtype=dtype, **options)
        tokenizer = AutoTokenizer.from_pretrained(name, **options)
    except UserError:
        raise
    except (SafetensorError, EOFError, UnpicklingError) as error:
        raise UserError(
            f"The weights of {name!r} are damaged or cut short. Copy or download them again."
        ) from error
    except (OSError, ValueError, ImportError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"Cannot load the model {name!r}: {cause}. Give the folder or Hub id of a translation model."
        ) from error
    return model.to(device), tokenizer


def _is_cached(name: str) -> bool:
    files = ("config.json", "model.safetensors", "tokenizer_config.json", "tokenizer.json")
    return not Path(name).exists() and all(isinstance(try_to_load_from_cache(name, x), str) for x in files)


def _has_own_config(name: str) -> bool:
    return cached_file(name, "config.json", _raise_exceptions_for_missing_entries=False) is not None


def _load_adapter(name: str, device: torch.device) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """A PEFT adapter in its base model, whose name the result keeps."""
    peft = import_extra("peft", "peft")
    model, tokenizer = load_model(peft.PeftConfig.from_pretrained(name).base_model_name_or_path, device)
    with torch.random.fork_rng([]):
        return unwrapped(peft.PeftModel.from_pretrained(model, name)).eval(), tokenizer


def load_tokenizer(name: str) -> PreTrainedTokenizerBase:
    try:
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load the tokenizer of {name or 'an unsaved model'}. "
            "Call store.upgrade(model, tokenizer) once."
        ) from error


def fingerprint(model: PreTrainedModel, with_adapters: bool = True) -> str:
    """A hash of the signs of sampled weights: training changes them, and a dtype or device does not."""
    digests = set()
    tuners = (each for each in model.modules() if hasattr(each, "adapter_layer_names") and not with_adapters)
    of_adapters = {
        module
        for each in tuners
        for name in each.adapter_layer_names
        for module in getattr(each, name).modules()
    }
    for module in model.modules():
        if isinstance(module, nn.Linear | Conv1D) and module not in of_adapters:
            weights = module.weight.detach().flatten()
            sample = weights[:: (len(weights) // _SAMPLES_PER_MATRIX) | 1]
            digests.add(hashlib.sha256(np.packbits(sample.signbit().cpu().numpy()).tobytes()).digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def choose_device(device: str | torch.device | None) -> torch.device:
    """The given device if it works. By default, a GPU if there is one."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"The device {str(device)!r} is not available here. Try cpu.") from error
