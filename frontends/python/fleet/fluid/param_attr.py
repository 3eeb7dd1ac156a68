from fleet._core import ParamAttr
from fleet._param_attr import WeightNormParamAttr
