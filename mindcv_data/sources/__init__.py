"""Sources give samples by their index: from files, from blocks, from memory, or from several other sources."""
