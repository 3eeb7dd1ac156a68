from fleet.distributed.fleet import StrategyFactory, TrainerRuntimeConfig
