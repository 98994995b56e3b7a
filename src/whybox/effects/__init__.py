"""How each feature acts on the prediction."""
