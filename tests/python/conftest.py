from collections.abc import Iterator

import headrace as tf
import pytest


@pytest.fixture(autouse=True)
def fresh_graph() -> None:
    tf.reset_default_graph()


@pytest.fixture
def session(fresh_graph: None) -> Iterator[tf.Session]:
    with tf.Session() as opened:
        yield opened
