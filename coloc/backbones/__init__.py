"""Networks, and the cache through which each sees each image once."""
