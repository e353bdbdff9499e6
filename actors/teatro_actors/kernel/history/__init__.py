"""The history that the model is sent, and how it shrinks."""
