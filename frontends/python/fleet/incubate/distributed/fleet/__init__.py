"""Paddle 1's `fleet`, under the paths that Paddle 2 keeps it at."""
