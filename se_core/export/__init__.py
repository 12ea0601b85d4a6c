"""From a trained model to its model file."""
