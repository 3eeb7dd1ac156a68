// Goes in front of a model that needs settings.
#settings = {optimizer = {kind = "momentum", momentum = 0.9}, schedule = {kind = "constant", rate = 0.1}}
