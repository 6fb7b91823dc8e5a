"""Lists and reads files: in folders, archives and buckets, through the cache, and by download."""
