"""MDS and Composer shards."""
