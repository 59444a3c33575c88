"""What differs between architectures: prompts, key layers, and running a model fast."""
