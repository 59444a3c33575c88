"""Diverse kNN translation for Hugging Face transformers."""
