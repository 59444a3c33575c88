"""EDITOR, a translation model that edits a draft. Importing this registers its Auto classes."""

from hf_editor.auto_classes import EditorConfig, EditorForConditionalGeneration, EditorTokenizer

__all__ = ["EditorConfig", "EditorForConditionalGeneration", "EditorTokenizer"]
