from fleet.fluid.contrib import layers
