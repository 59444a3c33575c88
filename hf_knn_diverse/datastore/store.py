"""`Datastore`, through which users build, search, change and share a store."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_knn_diverse.corpus import Corpora, iter_pairs
from hf_knn_diverse.datastore import hub
from hf_knn_diverse.datastore.building.compact_keys import precision_of
from hf_knn_diverse.datastore.building.creating import build_store
from hf_knn_diverse.datastore.building.updating import Change, add_pairs, remove_pairs
from hf_knn_diverse.datastore.building.upgrading import upgrade
from hf_knn_diverse.datastore.files import folder
from hf_knn_diverse.datastore.files.contents import Contents
from hf_knn_diverse.datastore.files.manifest import Manifest
from hf_knn_diverse.datastore.reader import StoreReader
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.kinds import StrPath
from hf_knn_diverse.models.adapters import active_adapter, adapter_of, are_alike, unwrapped, with_adapter
from hf_knn_diverse.models.loading import fingerprint, load_model, load_tokenizer
from hf_knn_diverse.text import Pair


class Datastore(StoreReader):
    """Sentence pairs, and one searchable key per target token.

    An instance shows the store as it was when opened or last changed through that instance.
    Key ids and pair numbers are positions, so a removal changes them.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._open()

    @classmethod
    def build(
        cls,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        pairs: Corpora,
        path: StrPath,
        *,
        source_lang: str,
        target_lang: str,
        template: str | None = None,
        key_layer: str = "ffn",
        index: str | None = None,
        overwrite: bool = False,
        split_sentences: bool = True,
        examples: int | None = None,
        precision: str | None = None,
        key_width: int | None = None,
    ) -> Datastore:
        """Build a store from a dataset, pairs or files. `index` is a FAISS factory string.

        With `split_sentences`, the sentences of a paragraph get keys of their own, beside the paragraph's.
        A language model sees the closest other pairs in its prompt: 3, or as many as `examples`.
        An interrupted build resumes when called again. Under `accelerate launch`, every process must call it.
        """
        path = Path(path).expanduser().absolute()
        build_store(
            model, tokenizer, pairs, path, source_lang=source_lang, target_lang=target_lang,
            template=template, key_layer=key_layer, index=index, overwrite=overwrite,
            split_sentences=split_sentences, examples=examples, precision=precision, key_width=key_width,
        )  # fmt: skip
        return cls(path)

    @classmethod
    def from_pretrained(cls, name: StrPath, revision: str | None = None) -> Datastore:
        """Open a folder, or a Hub id such as `user/store`."""
        return cls(hub.locate(name, revision))

    def check_model(self, model: PreTrainedModel) -> None:
        model, saved = unwrapped(model), self.manifest.adapter
        adapter = adapter_of(model)
        if saved and not (
            adapter and _is_same(saved.config, adapter[0]) and are_alike(self._contents.adapter, adapter[1])
        ):
            raise UserError(
                f"The store {self.path} was built with an adapter, which the given model lacks, has disabled "
                "or has trained since. Open it with DiverseTranslator.from_pretrained, or build it again."
            )
        # Without a saved adapter, an active one counts among the weights, as it did in earlier releases.
        if fingerprint(model, with_adapters=bool(adapter and not saved)) != self.manifest.fingerprint:
            built_with, given = (name or "an unsaved model" for name in (self.model_id, model.name_or_path))
            raise UserError(
                f"The store {self.path} was built with {built_with}, and the weights of the given model "
                f"({given}) differ. Use the store's model, or build a store with this one."
            )

    def load_model(
        self, name: str | None = None, device: str | torch.device | None = None
    ) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
        """The store's model with its adapter, and its tokenizer. `name` says where the model is now."""
        is_own = not name  # whose weights a newer version would no longer match
        if not (name := name or self.model_id):
            raise UserError("No model is named. Give a store that was built from a saved model, or a model.")
        model, tokenizer = load_model(name, device, prefers_cache=is_own)
        if self.manifest.adapter and not active_adapter(model):
            model = with_adapter(model, self.manifest.adapter.config, self._contents.adapter)
        return model, tokenizer

    def add(
        self,
        pairs: Corpora,
        replace: bool = False,
        model: PreTrainedModel | None = None,
        tokenizer: PreTrainedTokenizerBase | None = None,
    ) -> Change:
        """Store the new ones among `pairs`. With `replace`, other translations of their sources are removed.

        The store's model is loaded unless it is given with its tokenizer.
        """
        if (model is None) != (tokenizer is None):
            raise UserError("Give both the model and its tokenizer, or neither.")
        clean_pairs = self._read(pairs)
        if Manifest.read(self.path).needs_upgrade:
            folder.check_not_snapshot(self.path)
            upgrade(self.path, self._extractor(model, tokenizer))
        with self._editing() as stored:
            return add_pairs(stored, clean_pairs, self._extractor(model, tokenizer), supersede=replace)

    def upgrade(
        self, model: PreTrainedModel | None = None, tokenizer: PreTrainedTokenizerBase | None = None
    ) -> None:
        """Bring a store of format version 1 up to date. The translator and the processor call this.

        It takes as long as a build. A read-only store is upgraded into a copy in the Hugging Face cache.
        """
        if self.manifest.needs_upgrade:
            self._open(upgrade(self.path, self._extractor(model, tokenizer)))

    def remove(self, pairs: Corpora) -> Change:
        """Delete these pairs from the results and from the files. Pairs that are not stored are ignored."""
        clean_pairs = self._read(pairs)
        with self._editing() as stored:
            return remove_pairs(stored, clean_pairs)

    def save_settings(self, settings: dict[str, Any]) -> None:
        with self._editing() as stored:
            folder.commit(
                self.path, dataclasses.replace(stored.manifest, settings=json.loads(json.dumps(settings)))
            )

    def verify(self) -> None:
        """Check every file against its hash, and name those that differ."""
        folder.verify(self.path)

    def save_pretrained(self, path: StrPath, overwrite: bool = False) -> None:
        """Copy the store to another folder. Its own folder needs no saving."""
        folder.copy(self.path, Path(path).expanduser().absolute(), overwrite)

    def push_to_hub(self, repo_id: str, private: bool = True, model_id: str | None = None) -> str:
        """Upload the store and return its URL. `model_id` names a model that was loaded from a folder."""
        return hub.push(self.path, repo_id, private, model_id)

    def __reduce__(self) -> tuple:
        """A pickle holds the path, and a hash of the content that tells `datasets` of a stale cache."""
        return _reopened, (self.path, hashlib.sha256(self.manifest.to_json()).hexdigest())

    def __repr__(self) -> str:
        return f"Datastore({str(self.path)!r}, pairs={self.pair_count}, keys={self.key_count})"

    def _open(self, path: Path | None = None) -> None:
        path = path or self.path
        super().__init__(folder.read_checked(path, lambda manifest: Contents(path, manifest)))

    def _extractor(
        self, model: PreTrainedModel | None, tokenizer: PreTrainedTokenizerBase | None
    ) -> KeyExtractor:
        if model is None:
            model, tokenizer = self.load_model()
        model = unwrapped(model)
        self.check_model(model)
        if tokenizer is None:
            tokenizer = load_tokenizer(model.name_or_path or self.model_id)
        return KeyExtractor.of(
            model, tokenizer, self.task, self.key_layer, precision_of(self.manifest, model)
        )

    def _read(self, pairs: Corpora) -> Iterator[Pair]:
        return iter_pairs(pairs, self.task.source_lang, self.task.target_lang)

    @contextmanager
    def _editing(self) -> Iterator[Contents]:
        """The store as the last writer left it, locked against other writers."""
        with folder.editing(self.path):
            self._open()
            yield self._contents
            self._open()


def _reopened(path: Path, _content: str) -> Datastore:
    return Datastore(path)


def _is_same(config: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether two adapters with the same weights apply them alike."""
    return all(config.get(name) == other.get(name) for name in ("peft_type", "lora_alpha", "use_rslora"))
