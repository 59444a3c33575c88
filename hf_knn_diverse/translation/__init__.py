"""From segments to lists of candidates: stored translations, sentences, and second opinions."""
