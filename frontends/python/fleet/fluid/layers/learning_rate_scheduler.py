from fleet._core.optimizers.schedules import *
