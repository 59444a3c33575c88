"""A sentence to a model's tokens and back: prompts, language tokens and stand-ins."""
