from fleet.incubate import distributed
