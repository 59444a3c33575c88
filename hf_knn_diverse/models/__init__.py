"""A transformers model: loading it, finding its key layer, and running it on whole pairs."""
