"""Steps: pieces of work on pixels, with all their parameters drawn."""
