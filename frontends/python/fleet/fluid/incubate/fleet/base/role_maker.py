from fleet.incubate.distributed.fleet.role_maker import *
