"""Opening files and the standard streams, within limits on their size."""
