"""XLIFF files, with the dialects of Trados, Phrase and memoQ."""
