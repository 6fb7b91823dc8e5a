"""Blocks of bytes, local or remote: where they are, the cache, and fetching ahead. It knows no format."""
