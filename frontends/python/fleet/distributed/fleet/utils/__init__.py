from fleet.distributed.fleet.utils.fs import LocalFS
from fleet.distributed.fleet.utils.ps_util import DistributedInfer
