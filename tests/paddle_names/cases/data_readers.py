"""Readers, the public data sets on generated files, and images."""

import contextlib
import importlib
import zlib
from pathlib import Path
from unittest import mock

import dataset_files
import numpy as np
from case_registry import case
from PIL import Image


@contextlib.contextmanager
def cached(paddle, t, **counts):
    """Paddle's own `download` would refuse the files' MD5 sums, and fetch the real ones."""
    for name, count in counts.items():
        dataset_files.write(Path.cwd(), name.replace("fashion_", "fashion-"), count)
    common = importlib.import_module(f"{paddle.__name__}.dataset.common")

    def look_up(url, folder, *_):
        return f"{folder}/{url.rpartition('/')[2]}"

    name, value = ("DATA_HOME", str(Path.cwd())) if t.on_fleet else ("download", look_up)
    with mock.patch.object(common, name, value):
        yield


def digest(image):
    """Stands for an image in a recording, which it would make large."""
    pixels = np.asarray(image)
    weights = np.cos(np.arange(pixels.size)) + 2
    exact = zlib.crc32(pixels.tobytes()) if pixels.dtype.kind != "f" else None
    return [
        isinstance(image, Image.Image),
        pixels.dtype.name,
        pixels.shape,
        exact,
        pixels.ravel() @ weights,
    ]


def digests(samples):
    return [[digest(image), label] for image, label in samples]


@case("paddle.reader.shuffle buffered map_readers xmap_readers chain compose firstn cache")
def decorators(paddle, t):
    reader, seven, pairs = paddle.reader, lambda: range(7), lambda: [(1, 2), (3, 4)]
    once = iter("abc")
    made = [
        reader.shuffle(seven, 4),
        reader.buffered(seven, 2),
        reader.map_readers(lambda k, pair: k + sum(pair), seven, pairs),
        reader.xmap_readers(lambda k: -k, seven, 2, 3, order=True),
        reader.chain(pairs, seven),
        reader.compose(seven, pairs, check_alignment=False),
        reader.compose(pairs, reader.firstn(seven, 2)),
        reader.cache(lambda: once),
    ]
    return [list(own()) for own in made for _ in range(2)]


@case("paddle.reader.multiprocess_reader")
def processes(paddle, t):
    return sorted(paddle.reader.multiprocess_reader([lambda: range(3), lambda: range(5, 10)])())


@case("paddle.dataset.uci_housing.train test", "paddle.dataset.mnist.train test")
def houses_and_digits(paddle, t):
    with cached(paddle, t, uci_housing=6, mnist=100):
        houses, digits = paddle.dataset.uci_housing, paddle.dataset.mnist
        return [
            [list(houses.train()()), list(houses.test()())],
            [digests(list(part())[::49]) for part in (digits.train(), digits.test())],
        ]


@case("paddle.dataset.cifar.train10 test10 train100 test100")
def cifar(paddle, t):
    with cached(paddle, t, cifar=2):
        own = paddle.dataset.cifar
        endless = paddle.reader.firstn(own.test10(cycle=True), 3)
        return [digests(part()) for part in (own.train10(), endless, own.train100(), own.test100())]


@case("paddle.dataset.imdb.word_dict train test", "paddle.dataset.imikolov.build_dict train test")
def texts(paddle, t):
    with cached(paddle, t, imdb=30, imikolov=5):
        reviews, sentences = paddle.dataset.imdb, paddle.dataset.imikolov
        # Paddle cannot sort a word and a mark of equal frequency, and no word is that frequent.
        known, words = reviews.word_dict(), sentences.build_dict(2)
        return [
            [known, list(reviews.train(known)())[::14], list(reviews.test(known)())[::14]],
            [words, list(sentences.train(words, 4)())],
            list(sentences.test(words, 8, sentences.DataType.SEQ)()),
        ]


@case(
    "paddle.dataset.movielens.train test get_movie_title_dict movie_categories movie_info",
    "user_info max_movie_id max_user_id max_job_id",
)
def ratings(paddle, t):
    """Paddle's ids of words and categories differ between runs, so this gives their names."""
    with cached(paddle, t, movielens=16):
        own = paddle.dataset.movielens
        words, kinds = list(own.get_movie_title_dict()), list(own.movie_categories())
        samples = [*own.train()(), *own.test()()]
        return [
            [[*s[:5], [kinds[k] for k in s[5]], [words[k] for k in s[6]], s[7]] for s in samples],
            [own.max_movie_id(), own.max_user_id(), own.max_job_id(), sorted(words)],
            [own.movie_info()[2].title, own.user_info()[3].value(), len(list(own.test()()))],
        ]


@case("paddle.dataset.conll05.test get_dict get_embedding")
def semantic_roles(paddle, t):
    with cached(paddle, t, conll05st=2):
        own = paddle.dataset.conll05
        words, verbs, tags = own.get_dict()
        samples = [[*s[:8], [list(tags)[k] for k in s[8]]] for s in own.test()()]
        return [words, verbs, sorted(tags), samples, Path(own.get_embedding()).name]


def photo(t):
    return Image.fromarray(t.rng.randint(256, size=(9, 12, 3)).astype("uint8"))


@case(
    "paddle.vision.datasets.MNIST FashionMNIST Cifar10 Cifar100 DatasetFolder ImageFolder",
    "paddle.vision.set_image_backend get_image_backend image_load",
)
def image_sets(paddle, t):
    for name in ("dog/b.png", "dog/a.BMP", "cat/young/c.png", "d.png"):
        Path("pets", name).parent.mkdir(parents=True, exist_ok=True)
        photo(t).save(f"pets/{name}")
    Path("pets/cat/notes.txt").write_text("no image")
    vision, sets = paddle.vision, paddle.vision.datasets
    with cached(paddle, t, mnist=100, fashion_mnist=100, cifar=2):
        made = [sets.MNIST(), sets.Cifar10(transform=vision.transforms.Transpose())]
        vision.set_image_backend("cv2")
        made += [sets.FashionMNIST(mode="test"), sets.Cifar100(mode="test")]
        vision.set_image_backend("pil")
    pets, photos = sets.DatasetFolder("pets"), sets.ImageFolder("pets")
    return [
        [[len(own), digests([own[0], own[-1]])] for own in (*made, pets)],
        [pets.class_to_idx, pets.samples, photos.samples, digest(photos[1][0])],
        [vision.get_image_backend(), digest(vision.image_load("pets/d.png"))],
    ]


@case(
    "paddle.vision.transforms.Compose Resize CenterCrop Pad Grayscale Transpose Normalize ToTensor",
    "RandomCrop RandomResizedCrop RandomHorizontalFlip RandomVerticalFlip RandomRotation",
    "ColorJitter BrightnessTransform ContrastTransform SaturationTransform HueTransform erase",
    "RandomAffine RandomPerspective RandomErasing",
)
def transforms(paddle, t):
    own, image = paddle.vision.transforms, photo(t)
    made = [
        *(own.Resize(6), own.Resize((4, 15), "bicubic"), own.CenterCrop((4, 5))),
        *(own.Pad((1, 2), (9, 8, 7)), own.Pad([1, 2, 3, 0], padding_mode="reflect")),
        *(own.Grayscale(), own.Grayscale(3), own.ToTensor(), own.Normalize(9, 2, "HWC")),
        own.Compose([own.Transpose(), own.Normalize([1, 2, 3], [4, 5, 6])]),
        *(own.RandomCrop(5, 2), own.RandomCrop((11, 5), pad_if_needed=True)),
        *(own.RandomResizedCrop(6), own.RandomResizedCrop(6, (2, 3), (0.5, 1))),
        *(own.RandomHorizontalFlip(), own.RandomVerticalFlip(0.7)),
        *(own.RandomRotation(40, "bilinear", True, fill=7), own.ColorJitter(0.4, 0.4, 0, 0.2)),
        *(own.BrightnessTransform(2), own.ContrastTransform(0.5), own.SaturationTransform(0.5)),
        own.HueTransform((-0.4, -0.1)),
        *(
            own.RandomAffine(30, (0.3, 0.2), (0.8, 1.3), (5, 20, -9, 9)),
            own.RandomAffine(9, shear=9),
        ),
        *(own.RandomPerspective(0.9), own.RandomErasing(0.9, value=(1, 2, 3))),
        lambda picture: own.erase(picture, 1, 2, 3, 4, 5),
        lambda picture: own.ToTensor("HWC")(own.CenterCrop(3)((np.array(picture), "label"))[0]),
    ]
    with t.eager_in_paddle():
        return [digest(transform(image)) for transform in made for _ in range(2)]
