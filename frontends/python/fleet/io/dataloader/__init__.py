"""The parts of a DataLoader, under the paths that they have in Paddle."""
