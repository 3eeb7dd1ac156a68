from fleet.io import DataLoader
from fleet.io.generator_loader import GeneratorLoader


class PyReader(GeneratorLoader):
    """The loader of `DataLoader.from_generator`, with Paddle 1's names for its methods."""

    decorate_sample_generator = GeneratorLoader.set_sample_generator
    decorate_sample_list_generator = GeneratorLoader.set_sample_list_generator
    decorate_paddle_reader = GeneratorLoader.set_sample_list_generator
    decorate_batch_generator = GeneratorLoader.set_batch_generator
    decorate_tensor_provider = GeneratorLoader.set_batch_generator
