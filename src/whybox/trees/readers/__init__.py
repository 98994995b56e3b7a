"""One reader for each tree library."""
