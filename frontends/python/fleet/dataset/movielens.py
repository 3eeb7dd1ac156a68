"""MovieLens 1M. A sample is the fields of a user, those of a film, and the rating."""

import functools
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fleet._reading import reading
from fleet.dataset import common
from fleet.reader import Reader

URL = "https://dataset.bj.bcebos.com/movielens%2Fml-1m.zip"
age_table = [1, 18, 25, 35, 45, 50, 56]

_Row = TypeVar("_Row")


@dataclass
class MovieInfo:
    index: int
    categories: list[str]
    title: str

    def value(self) -> list[Any]:
        return _catalogue().fields_of(self)


@dataclass
class UserInfo:
    index: int
    is_male: bool
    age: int
    """A position in `age_table`."""
    job_id: int

    def value(self) -> list[int]:
        return [self.index, int(not self.is_male), self.age, self.job_id]


def _user(line: str) -> UserInfo:
    index, sex, age, job, _ = line.split("::")
    if sex not in ("M", "F") or int(age) not in age_table:
        raise ValueError(f"the sex must be M or F and the age one of {age_table}, in '{line}'")
    return UserInfo(int(index), sex == "M", age_table.index(int(age)), int(job))


def _movie(line: str) -> MovieInfo:
    index, title, kinds = line.split("::")
    return MovieInfo(int(index), kinds.split("|"), re.sub(r"\(\d+\)$", "", title))


class _Catalogue:
    """Words and categories are numbered in sorted order, which is the same in every process."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.users = {user.index: user for user in self.rows("users", _user)}
        self.movies = {movie.index: movie for movie in self.rows("movies", _movie)}
        words = {word for movie in self.movies.values() for word in movie.title.lower().split()}
        kinds = {kind for movie in self.movies.values() for kind in movie.categories}
        self.words = {word: index for index, word in enumerate(sorted(words))}
        self.categories = {kind: index for index, kind in enumerate(sorted(kinds))}

    def rows(self, table: str, parse: Callable[[str], _Row]) -> Iterator[_Row]:
        name = f"ml-1m/{table}.dat"
        with reading(self.path), zipfile.ZipFile(self.path) as archive:
            if name not in archive.namelist():
                raise ValueError(f"the archive has no {name}")
            with reading(f"{name} in {self.path}"):
                lines = common.lines_of(archive.read(name))
        for number, line in enumerate(lines, 1):
            try:
                if line:
                    yield parse(line.decode("latin-1"))
            except ValueError as error:
                raise ValueError(f"line {number} of {name} in {self.path}: {error}") from error

    def rating(self, line: str) -> tuple[UserInfo, MovieInfo, float]:
        user, movie, stars, _ = line.split("::")
        if int(user) not in self.users or int(movie) not in self.movies:
            raise ValueError(f"there is no user {user}, or no film {movie}")
        return self.users[int(user)], self.movies[int(movie)], float(stars)

    def fields_of(self, movie: MovieInfo) -> list[Any]:
        words = [self.words[word] for word in movie.title.lower().split()]
        return [movie.index, [self.categories[kind] for kind in movie.categories], words]


_catalogue_at = functools.cache(_Catalogue)


def _catalogue() -> _Catalogue:
    return _catalogue_at(common.download(URL, "movielens"))


def _reader(is_test: bool, seed: int, test_ratio: float) -> Reader:
    known = _catalogue()

    def samples() -> Iterator[list[Any]]:
        draws = np.random.RandomState(seed)
        for user, movie, stars in known.rows("ratings", known.rating):
            if (draws.random_sample() < test_ratio) == is_test:
                yield [*user.value(), *known.fields_of(movie), [stars * 2 - 5]]

    return samples


def train(*, rand_seed: int = 0, test_ratio: float = 0.1) -> Reader:
    return _reader(False, rand_seed, test_ratio)


def test(*, rand_seed: int = 0, test_ratio: float = 0.1) -> Reader:
    return _reader(True, rand_seed, test_ratio)


def get_movie_title_dict() -> dict[str, int]:
    return _catalogue().words


def movie_categories() -> dict[str, int]:
    return _catalogue().categories


def movie_info() -> dict[int, MovieInfo]:
    return _catalogue().movies


def user_info() -> dict[int, UserInfo]:
    return _catalogue().users


def max_movie_id() -> int:
    return max(movie_info())


def max_user_id() -> int:
    return max(user_info())


def max_job_id() -> int:
    return max(user.job_id for user in user_info().values())
