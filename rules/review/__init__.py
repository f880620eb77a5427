"""What a reviewer is told of a model, and of the change between two."""
