"""With this folder on the PYTHONPATH, `import fleetx` gives Fleet."""

from fleet.as_paddle import install

install()
