"""Files become 8-bit RGB pictures here, in one way for training, the pages and inference."""
