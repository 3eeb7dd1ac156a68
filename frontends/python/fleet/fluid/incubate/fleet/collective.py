from fleet.incubate.distributed.fleet.collective import DistributedStrategy, fleet
