"""What drives the model? One number per feature."""
