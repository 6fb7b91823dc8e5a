"""The streaming formats, and the cache that holds their shards."""
