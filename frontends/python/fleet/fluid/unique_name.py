from fleet.utils.unique_name import *
