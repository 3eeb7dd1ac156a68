"""Readers of public data sets, whose files must lie in Paddle's cache folder."""

from fleet.dataset import (
    cifar,
    common,
    conll05,
    flowers,
    image,
    imdb,
    imikolov,
    mnist,
    movielens,
    uci_housing,
)
