from fleet.fluid.incubate import data_generator, fleet
