"""Read and write people's tables and models."""
