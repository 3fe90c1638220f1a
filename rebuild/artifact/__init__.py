"""Built things as files: the archive format, the cache and bundles."""
