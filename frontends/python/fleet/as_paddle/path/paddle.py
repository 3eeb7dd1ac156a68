"""With this folder on the PYTHONPATH, `import paddle` gives Fleet."""

from fleet.as_paddle import install

install()
