"""The history that the model is sent."""
