"""Paddle 1's parameter servers."""

from fleet.distributed.fleet import DistributeTranspilerConfig, fleet
