"""Speed, memory and accuracy beside peer libraries. Run them with ``make bench``."""
