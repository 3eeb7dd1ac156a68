from fleet._core.initializers import MSRA, Constant, Normal, Uniform, Xavier

ConstantInitializer, UniformInitializer, NormalInitializer = Constant, Uniform, Normal
XavierInitializer, MSRAInitializer = Xavier, MSRA
