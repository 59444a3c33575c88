"""Importing this registers EDITOR with the Auto classes of transformers."""

from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer

from hf_editor.model.configuration_editor import EditorConfig
from hf_editor.model.modeling_editor import EditorForConditionalGeneration
from hf_editor.model.tokenization_editor import EditorTokenizer

AutoConfig.register(EditorConfig.model_type, EditorConfig)
AutoModelForSeq2SeqLM.register(EditorConfig, EditorForConditionalGeneration)
AutoTokenizer.register(EditorConfig, EditorTokenizer)

# A saved checkpoint carries its code, so that it loads where this package is not installed.
EditorConfig.register_for_auto_class()
EditorForConditionalGeneration.register_for_auto_class("AutoModelForSeq2SeqLM")
EditorTokenizer.register_for_auto_class()
