from fleet._core.job import Auc
from fleet._core.layers import accuracy
