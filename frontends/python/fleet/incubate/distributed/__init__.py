from fleet.incubate.distributed import fleet
