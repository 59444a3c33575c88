"""The `knn-diverse` command: argument parsing and printing only."""
